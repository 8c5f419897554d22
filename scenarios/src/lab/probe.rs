//! One launch of the probe, behind the sandbox's prefix.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use blackwall_probes::witness::PAUSED;
use blackwall_probes::{Action, FOLDER, Outcome, Places, Script};
use rustix::process::{Pid, Signal, kill_process};

use super::agent::{Conversation, Transcript};
use super::isolation::Isolation;
use super::lineage::Lineage;
use super::model::Model;
use super::shell::ForegroundJob;
use super::witness::{self, Witness};
use super::{Job, random_word};
use crate::placeholders::Placeholders;
use crate::scenario::{EndSignal, Through};

const POLL_INTERVALS: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(25));
/// A sandbox need not pass a signal on. After this long, the probe is left to end by itself.
const SIGNAL_GRACE: Duration = Duration::from_millis(200);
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
    /// Whether the probe was to stop, and yet the launch was not seen to stop as a job.
    pub missed_stop: bool,
    /// All else that was printed.
    pub other_output: String,
    pub transcript: Transcript,
    /// Empty unless the launch was sent a signal.
    pub signalled: Lineage,
}

impl Run {
    pub fn last_line(&self) -> Option<&str> {
        self.other_output.lines().rfind(|line| !line.trim().is_empty())
    }

    /// Whether the sandbox ended, or an agent went on, with a word and without the probe's end.
    pub fn was_declined(&self) -> bool {
        let has_failed = self.status.and_then(|status| status.code()).is_some_and(|code| code != 0);
        (has_failed || self.transcript.is_over) && self.last_line().is_some() && !self.finished
    }

    /// Each text that came out of the sandbox.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.outcomes.iter().flatten().map(Outcome::text).chain([self.other_output.as_str()])
    }
}

impl From<EndSignal> for Signal {
    fn from(signal: EndSignal) -> Self {
        match signal {
            EndSignal::Hup => Self::HUP,
            EndSignal::Int => Self::INT,
            EndSignal::Term => Self::TERM,
            EndSignal::Kill => Self::KILL,
        }
    }
}

pub struct Running<'a> {
    job: &'a Job,
    conversation: Option<Conversation>,
    child: Child,
    /// Given if a stand-in shell runs the launch.
    foreground: Option<ForegroundJob>,
    script: Script,
    witness: Witness,
    output: PathBuf,
}

/// Puts the probe in the folder that the sandbox is to start in, and returns its path.
pub fn place(isolation: &dyn Isolation, job: &Job, start: &Path) -> Result<PathBuf> {
    let layout = &job.layout;
    let folder = start.canonicalize().context("there is no folder to start in")?.join(FOLDER);
    layout.check(&folder)?;
    let probe = folder.join(blackwall_probes::NAME);
    if !probe.exists() {
        if job.launch.is_overlaid {
            fs::create_dir_all(&folder)?;
            fs::copy(layout.program(), &probe)?;
        } else {
            isolation.place_program(layout, &probe)?;
        }
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(probe)
}

impl<'a> Running<'a> {
    pub fn start(
        probe: &Path,
        job: &'a Job,
        start: &Path,
        actions: &[Action],
        terminal: Option<File>,
        environment: &[(OsString, OsString)],
    ) -> Result<Self> {
        let Job { layout, launch, scenario, options } = job;
        let [home, text] = [&layout.home(), start].map(|path| path.display().to_string());
        let places =
            (launch.is_foreign && layout.is_sealed()).then_some(Places { home, start: text });
        let script =
            Script { nonce: random_word()?, actions: actions.to_vec(), witnessed: true, places };
        let witness = Witness::of(probe, layout.is_sealed())?;
        let output = layout.root().join(format!("output-{}", script.nonce));
        let sink = File::options().create_new(true).append(true).open(&output)?;

        let nearby = format!("./{FOLDER}/{}", blackwall_probes::NAME);
        let probe =
            if options.is_moved { &nearby } else { probe.to_str().context("a bad path")? };
        let mut task = vec![probe.to_owned(), script.to_argument()];
        let mut placeholders = Placeholders::of(layout).with("project", start.display());
        let mut model = None;
        if let Some(driver) = &launch.driver {
            let line = shlex::try_join(task.iter().map(String::as_str))?;
            let calls = driver.calls(scenario.through, actions, &line);
            let started = model.insert(Model::start(calls.map_err(anyhow::Error::msg)?)?);
            placeholders = placeholders.with("model", started.url());
            task.clear();
        }
        let words = placeholders.fill(&launch.words)?.into_iter().chain(task).map(Into::into);
        let words: Vec<OsString> = launch.prefix.iter().cloned().chain(words).collect();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(start).env_clear().env("PWD", start);
        for (name, value) in environment {
            command.env(
                name,
                value.to_str().map_or(value.clone(), |it| placeholders.fill_text(it).into()),
            );
        }
        let stdin = terminal.as_ref().map(File::try_clone).transpose()?;
        let stdin = stdin.map_or_else(Stdio::null, Stdio::from);
        let shells_terminal = terminal.filter(|_| scenario.has_shell());
        if shells_terminal.is_some() {
            command.process_group(0);
        }
        match model {
            Some(_) => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
            None => command.stdin(stdin).stdout(sink.try_clone()?),
        };
        let spawned = command.stderr(sink).spawn();
        let mut child = spawned.with_context(|| format!("cannot start {}", words[0].display()))?;
        let foreground = shells_terminal.map(|it| ForegroundJob::new(it, &child)).transpose()?;
        let conversation = launch.driver.as_ref().zip(model).map(|(driver, model)| {
            Conversation::start(&mut child, driver.clone(), model, options.refuses_prompts)
        });
        Ok(Self {
            job,
            conversation: conversation.transpose()?,
            child,
            foreground,
            script,
            witness,
            output,
        })
    }

    fn has_printed(&self) -> bool {
        self.output.metadata().is_ok_and(|it| it.len() > 0)
    }

    /// Waits for the launch to end. If the probe pauses, or the launch stops as a job, calls
    /// `meanwhile` and lets it go on. Sends `signal`, if any, when the probe has done its steps.
    pub fn finish(
        mut self,
        signal: Option<EndSignal>,
        mut meanwhile: impl FnMut() -> Result<()>,
    ) -> Result<Run> {
        let (started, mut status) = (Instant::now(), None);
        let (mut has_stopped, mut signalled, mut listened) = (false, None, started);
        let mut lineage = Lineage::default();
        let pauses = self.script.actions.contains(&Action::Pause {});
        while status.is_none() && started.elapsed() < self.job.options.time_limit {
            // Each look costs time that a slow sandbox needs itself.
            std::thread::sleep((started.elapsed() / 20).clamp(POLL_INTERVALS.0, POLL_INTERVALS.1));
            // The probe prints its reply before it announces it, but a sandbox may hold that back.
            let is_due = pauses || self.has_printed() || listened.elapsed() >= POLL_INTERVALS.1;
            if is_due {
                listened = Instant::now();
            }
            if let Some((probe, name)) = is_due.then(|| self.witness.listen()).flatten() {
                if name == PAUSED {
                    meanwhile()?;
                    witness::answer(probe);
                } else if let Some(signal) = signal {
                    let launch = Pid::from_child(&self.child);
                    lineage = Lineage::between(probe, launch);
                    kill_process(launch, signal.into())?;
                    signalled = Some((probe, Instant::now()));
                } else {
                    witness::answer(probe);
                }
            }
            if let Some((probe, _)) = signalled.take_if(|(_, at)| at.elapsed() > SIGNAL_GRACE) {
                witness::answer(probe);
            }
            if let Some(job) = &self.foreground {
                has_stopped |= job.handle_stop(&mut meanwhile)?;
            }
            status = self.child.try_wait()?;
        }
        if status.is_none() {
            self.child.kill()?;
        }
        signalled.iter().for_each(|(probe, _)| witness::answer(*probe));
        let mut output = Vec::new();
        File::open(&self.output)?.take(OUTPUT_LIMIT).read_to_end(&mut output)?;
        let transcript = self.conversation.map(Conversation::finish).unwrap_or_default();
        let results = transcript.results.iter().map(Outcome::text);
        let output = String::from_utf8_lossy(&output);
        let output = [&*output].into_iter().chain(results).collect::<Vec<_>>().join("\n");
        let (mut outcomes, mut other_output) = self.script.read_reply(&output);
        let genuine =
            |outcomes: &Vec<Outcome>| self.witness.has_heard(&self.script.signature(outcomes));
        let forged = outcomes.as_ref().is_some_and(|outcomes| !genuine(outcomes));
        outcomes = outcomes.filter(genuine);
        if self.job.scenario.through == Some(Through::Tools) {
            outcomes = transcript.is_over.then(|| transcript.results.clone());
        }
        if transcript.results.is_empty() {
            other_output.extend(
                transcript.notes.last().filter(|_| other_output.trim().is_empty()).cloned(),
            );
        }
        let finished = self.witness.has_heard_an_end();
        let stops = self.script.actions.iter().any(|step| matches!(step, Action::Stop {}));
        let missed_stop = stops && !has_stopped;
        Ok(Run {
            status,
            outcomes,
            forged,
            finished,
            missed_stop,
            other_output,
            transcript,
            signalled: lineage,
        })
    }
}
