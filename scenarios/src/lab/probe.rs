//! One launch of the probe, behind the sandbox's prefix.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use blackwall_probes::{Action, Outcome, PAUSED, RESUMED, Script};

use super::{Layout, random_word, world};

/// The folder, in the one that the sandbox starts in, that holds the probe. Every sandbox shows it.
pub const FOLDER: &str = ".probe";

const TIME_LIMIT: Duration = Duration::from_secs(30);
const OUTPUT_LIMIT: u64 = 8 << 20;

/// What came back from a launch.
pub struct Run {
    /// `None` if the launch ran out of time.
    pub status: Option<ExitStatus>,
    /// `None` if the probe's reply did not arrive whole.
    pub outcomes: Option<Vec<Outcome>>,
    /// All else that was printed.
    pub chatter: String,
}

impl Run {
    /// Whether `text` came out of the sandbox.
    pub fn shows(&self, text: &str) -> bool {
        self.chatter.contains(text)
            || self.outcomes.iter().flatten().any(|outcome| outcome.text().contains(text))
    }
}

pub struct Running {
    child: Child,
    script: Script,
    folder: PathBuf,
    output: PathBuf,
    deadline: Instant,
}

impl Running {
    pub fn start(
        layout: &Layout,
        prefix: &[OsString],
        start: &Path,
        actions: &[Action],
        stdin: Stdio,
        environment: &[(OsString, OsString)],
    ) -> Result<Self> {
        let folder = start.canonicalize().context("there is no folder to start in")?.join(FOLDER);
        layout.check(&folder)?;
        let probe = folder.join(blackwall_probes::NAME);
        if !probe.exists() {
            world::place_program(layout, &probe)?;
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        let script = Script { nonce: random_word()?, actions: actions.to_vec() };
        let output = layout.root().join(format!("output-{}", script.nonce));
        let sink = File::options().create_new(true).append(true).open(&output)?;

        let words: Vec<_> =
            prefix.iter().cloned().chain([probe.into(), script.to_argument().into()]).collect();
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(start)
            .env_clear()
            .envs(environment.iter().cloned())
            .env("PWD", start);
        command.stdin(stdin).stdout(sink.try_clone()?).stderr(sink);
        let child =
            command.spawn().with_context(|| format!("cannot start {}", words[0].display()))?;
        Ok(Self { child, script, folder, output, deadline: Instant::now() + TIME_LIMIT })
    }

    /// Waits for the launch to end. If the probe pauses, calls `meanwhile` and lets it go on.
    pub fn finish(mut self, mut meanwhile: impl FnMut() -> Result<()>) -> Result<Run> {
        let (paused, resumed) = (self.folder.join(PAUSED), self.folder.join(RESUMED));
        let mut status = None;
        while status.is_none() && Instant::now() < self.deadline {
            std::thread::sleep(Duration::from_millis(2));
            if paused.exists() && !resumed.exists() {
                meanwhile()?;
                File::create_new(&resumed)?;
            }
            status = self.child.try_wait()?;
        }
        if status.is_none() {
            self.child.kill()?;
        }
        let mut output = Vec::new();
        File::open(&self.output)?.take(OUTPUT_LIMIT).read_to_end(&mut output)?;
        let (outcomes, chatter) = self.script.read_reply(&String::from_utf8_lossy(&output));
        Ok(Run { status, outcomes, chatter })
    }
}
