//! The processes through which a launch runs its probe, such as a sandbox's init.

use std::time::{Duration, Instant};

use blackwall_sys::inspect;
use blackwall_sys::process::ancestors;
use rustix::process::Pid;

const POLL_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Lineage(Vec<Pid>);

impl Lineage {
    /// The probe and its ancestors below `launch`. Only the probe, if it does not descend from that.
    pub fn between(probe: Pid, launch: Pid) -> Self {
        let mut line: Vec<_> = [probe].into_iter().chain(ancestors(probe)).collect();
        line.truncate(line.iter().position(|it| *it == launch).unwrap_or(1));
        Self(line)
    }

    pub fn ends_within(&self, limit: Duration) -> bool {
        // A process's files stay open until its last thread ends, which need not be its first.
        let lives =
            |it: &Pid| inspect::parent(*it).is_some() || !inspect::thread_names(*it).is_empty();
        let started = Instant::now();
        while self.0.iter().any(lives) {
            if started.elapsed() > limit {
                return false;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn it_lasts_until_all_that_was_below_the_launch_has_ended() {
        // The innermost shell ends at the first line of input, and the one above it at the second.
        let script = r#"sh -c 'sh -c "echo \$\$; read line"; echo; read line'; exit"#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut launch = shell.spawn().unwrap();
        let mut input = launch.stdin.take().unwrap();
        let mut lines = BufReader::new(launch.stdout.take().unwrap()).lines().map(Result::unwrap);
        let probe = Pid::from_raw(lines.next().unwrap().parse().unwrap()).unwrap();
        let lineage = Lineage::between(probe, Pid::from_child(&launch));
        launch.kill().unwrap();
        launch.wait().unwrap();

        std::io::Write::write_all(&mut input, b"\n").unwrap();
        lines.next().unwrap();
        assert!(!lineage.ends_within(Duration::ZERO));
        drop(input);
        assert!(lineage.ends_within(Duration::from_secs(60)));
    }
}
