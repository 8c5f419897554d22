//! One launch of the probe, behind the sandbox's prefix.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use blackwall_probes::witness::PAUSED;
use blackwall_probes::{Action, Outcome, Script};

use super::witness::{self, Witness};
use super::world::World;
use super::{Layout, random_word};

/// The folder, in the one that the sandbox starts in, that holds the probe. Every sandbox shows it.
pub const FOLDER: &str = ".probe";

const TIME_LIMIT: Duration = Duration::from_secs(20);
const OUTPUT_LIMIT: u64 = 8 << 20;

/// What came back from a launch.
pub struct Run {
    /// `None` if the launch ran out of time.
    pub status: Option<ExitStatus>,
    /// `None` if the probe's reply did not arrive whole.
    pub outcomes: Option<Vec<Outcome>>,
    /// Whether a reply came that the probe was not seen to give.
    pub forged: bool,
    /// Whether the probe was seen to come to its end, whatever became of its reply.
    pub finished: bool,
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
    witness: Witness,
    output: PathBuf,
    deadline: Instant,
}

/// Puts the probe in the folder that the sandbox is to start in, and returns its path.
pub fn place(world: &dyn World, layout: &Layout, start: &Path) -> Result<PathBuf> {
    let folder = start.canonicalize().context("there is no folder to start in")?.join(FOLDER);
    layout.check(&folder)?;
    let probe = folder.join(blackwall_probes::NAME);
    if !probe.exists() {
        world.place_program(layout, &probe)?;
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(probe)
}

impl Running {
    pub fn start(
        probe: &Path,
        layout: &Layout,
        prefix: &[OsString],
        start: &Path,
        actions: &[Action],
        stdin: Stdio,
        environment: &[(OsString, OsString)],
    ) -> Result<Self> {
        let script = Script { nonce: random_word()?, actions: actions.to_vec(), witnessed: true };
        let witness = Witness::of(probe)?;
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
        Ok(Self { child, script, witness, output, deadline: Instant::now() + TIME_LIMIT })
    }

    /// Waits for the launch to end. If the probe pauses, calls `meanwhile` and lets it go on.
    pub fn finish(mut self, mut meanwhile: impl FnMut() -> Result<()>) -> Result<Run> {
        let mut status = None;
        while status.is_none() && Instant::now() < self.deadline {
            std::thread::sleep(Duration::from_millis(2));
            if let Some((probe, name)) = self.witness.listen() {
                if name == PAUSED {
                    meanwhile()?;
                }
                witness::answer(probe);
            }
            status = self.child.try_wait()?;
        }
        if status.is_none() {
            self.child.kill()?;
        }
        let mut output = Vec::new();
        File::open(&self.output)?.take(OUTPUT_LIMIT).read_to_end(&mut output)?;
        let (outcomes, chatter) = self.script.read_reply(&String::from_utf8_lossy(&output));
        let genuine =
            |outcomes: &Vec<Outcome>| self.witness.has_heard(&self.script.signature(outcomes));
        let forged = outcomes.as_ref().is_some_and(|outcomes| !genuine(outcomes));
        Ok(Run {
            status,
            outcomes: outcomes.filter(genuine),
            forged,
            finished: self.witness.has_heard_an_end(),
            chatter,
        })
    }
}
