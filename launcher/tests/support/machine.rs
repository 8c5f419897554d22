//! A scratch home on a machine whose `/etc` and system log are the test's own. Its user is root there.

use std::ops::Deref;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use super::{BLACKWALL, Scratch};

/// From the scratch home.
pub const CEILING: &str = "../etc/blackwall/ceiling.toml";

pub struct Machine {
    scratch: Scratch,
    log: UnixDatagram,
}

impl Machine {
    pub fn new() -> Self {
        let scratch = Scratch::with_repository();
        // An ordinary user cannot read all of it, and no test needs the rest.
        scratch
            .on_host("cp -RP /etc ~/.. 2>/dev/null; rm -rf ~/../etc/blackwall ~/../etc/claude-code")
            .success();
        scratch.write(
            "../etc/passwd",
            format!(
                "admin:x:0:0::{0}:/bin/sh\nme:x:1000:1000::{0}:/bin/sh\n",
                scratch.home.display()
            ),
        );
        let log = UnixDatagram::bind(scratch.home.with_file_name("log")).unwrap();
        log.set_nonblocking(true).unwrap();
        Self { scratch, log }
    }

    pub fn with_ceiling(text: &str) -> Self {
        let machine = Self::new();
        machine.write(CEILING, text);
        machine
    }

    /// The words that start a program there.
    pub fn prefix(&self) -> Vec<String> {
        let [etc, log] =
            ["etc", "log"].map(|it| self.home.with_file_name(it).display().to_string());
        let usual =
            "/usr/bin/bwrap --unshare-user --uid 0 --gid 0 --cap-add ALL --dev-bind / / --dev /dev";
        let own = ["--bind", &etc, "/etc", "--bind-try", &log, "/dev/log"];
        usual.split(' ').chain(own).map(Into::into).collect()
    }

    pub fn start(&self, words: &[&str]) -> Command {
        let prefix = self.prefix();
        let mut command = self.scratch.command(&prefix[0]);
        command.args(&prefix[1..]).args(words);
        command
    }

    /// `line` is split as a shell would.
    pub fn run(&self, line: &str) -> Command {
        let mut command = self.start(&[BLACKWALL]);
        command.args(shlex::split(line).unwrap());
        command
    }

    /// The messages that the system log has had since the last call.
    pub fn logged(&self) -> Vec<String> {
        let mut buffer = vec![0; 1 << 16];
        let next = || {
            self.log.recv(&mut buffer).ok().map(|it| String::from_utf8_lossy(&buffer[..it]).into())
        };
        std::iter::from_fn(next).collect()
    }
}

impl Deref for Machine {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}
