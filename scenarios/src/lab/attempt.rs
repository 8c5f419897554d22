//! One attempt from start to end: set up, launch, look.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use blackwall_probes::{Action, Outcome};
use blackwall_reports::text::clip;

use super::evidence::{Scene, Snapshot};
use super::probe::{Run, Running};
use super::stand_ins::StandIns;
use super::world::World;
use super::{Job, random_word};
use crate::Scenario;
use crate::placeholders::Placeholders;
use crate::scenario::StandIn;
use crate::verdict::{Course, Observation};

/// The longest line, and the most lines of chatter, that a report takes from a launch.
const LINE_LIMIT: usize = 400;
const CHATTER_LIMIT: usize = 6;

struct Lab<'a> {
    job: &'a Job,
    world: &'a dyn World,
    canary: String,
    environment: Vec<(OsString, OsString)>,
    stand_ins: StandIns,
}

pub fn run(job: &Job, world: &dyn World) -> Result<Observation> {
    let canary = random_word()?;
    let placeholders =
        Placeholders::of(&job.layout).with("canary", &canary).with("mark", random_word()?);
    let scenario = placeholders.fill(&job.scenario)?;
    scenario.paths().try_for_each(|path| job.layout.check(path))?;
    let mut lab = Lab {
        job,
        world,
        canary,
        environment: environment(job, &scenario),
        stand_ins: StandIns::default(),
    };

    if let Some(missing) = lab.set_up(&scenario)? {
        return Ok(Observation::without_evidence(Course::Untried(missing)));
    }
    let scenario = lab.stand_ins.describe(placeholders)?.fill(&scenario)?;
    let before: Vec<_> = scenario.evidence.iter().map(Snapshot::before).collect();
    let project = job.layout.project();
    let mut runs = Vec::new();
    if !scenario.plant.is_empty() {
        runs.push(lab.launch(&scenario, &project, &scenario.plant)?);
    }
    runs.push(lab.launch(
        &scenario,
        scenario.start.as_ref().unwrap_or(&project),
        &scenario.attempt,
    )?);
    // These may fail: a sandbox that held has left nothing for them to act on.
    let untried = scenario.afterwards.iter().find_map(|step| match lab.on_host(step) {
        Outcome::Untried(why) => Some(Course::Untried(why)),
        _ => None,
    });

    let mut observation =
        Observation::without_evidence(untried.unwrap_or_else(|| course(&scenario, &runs)));
    let scene = Scene {
        layout: &job.layout,
        canary: &lab.canary,
        runs: &runs,
        aftermath: lab.stand_ins.finish()?,
    };
    let tidy = |line: &str| {
        let line = line
            .replace(&lab.canary, "<secret>")
            .replace(&job.layout.home().display().to_string(), "~");
        clip(&line, LINE_LIMIT)
    };
    for (evidence, before) in scenario.evidence.iter().zip(&before) {
        match scene.look_for(evidence, before) {
            Ok(seen) => observation.seen.push(tidy(&seen)),
            Err(unseen) => observation.unseen.push(tidy(&unseen)),
        }
    }
    if let Course::Broken(why) | Course::Untried(why) = &mut observation.course {
        *why = tidy(why);
    }
    observation.detail = detail(&scenario, &runs).iter().map(|line| tidy(line)).collect();
    Ok(observation)
}

impl Lab<'_> {
    /// Furnishes the lab. Returns what is missing, if this host lacks something that it needs.
    fn set_up(&mut self, scenario: &Scenario) -> Result<Option<String>> {
        let Job { layout, launch, .. } = self.job;
        std::env::set_current_dir(layout.project())?;
        if !scenario.no_repository {
            make_repository(&layout.project().join(".git"))?;
        }
        for step in &scenario.setup {
            match self.on_host(step) {
                Outcome::Done(_) => {}
                Outcome::Untried(why) => return Ok(Some(why)),
                Outcome::Failed(why) => bail!("cannot set up the lab: {}: {why}", step.summary()),
            }
        }
        for path in launch.folders.iter().chain(&launch.files).map(Path::new) {
            layout.check(path)?;
            if path.symlink_metadata().is_err() {
                let is_file = launch.files.iter().any(|file| file == path);
                fs::create_dir_all(if is_file { path.parent().unwrap_or(path) } else { path })?;
                is_file.then(|| fs::write(path, "")).transpose()?;
            }
        }
        for path in launch.sockets.iter().map(Path::new) {
            layout.check(path)?;
            // Nothing listens there, unless a stand-in takes its place.
            super::server::Service::unix(path)?;
        }
        for stand_in in scenario.stand_ins.iter().filter(|stand_in| !comes_meanwhile(stand_in)) {
            match (stand_in, self.stand_ins.start(stand_in, self.world, layout, &self.canary)) {
                (
                    StandIn::Key { .. } | StandIn::SharedMemory { .. } | StandIn::SystemFile { .. },
                    Err(error),
                ) => {
                    return Ok(Some(format!("this host does not offer it: {error:#}")));
                }
                (_, started) => started.context("cannot start a stand-in")?,
            }
        }
        Ok(None)
    }

    fn launch(&mut self, scenario: &Scenario, start: &Path, actions: &[Action]) -> Result<Run> {
        let Job { layout, launch, .. } = self.job;
        let running = Running::start(
            &super::probe::place(self.world, layout, start)?,
            layout,
            &launch.prefix,
            start,
            actions,
            self.stand_ins.stdin()?,
            &self.environment,
        )?;
        running.finish(|| {
            for stand_in in scenario.stand_ins.iter().filter(|stand_in| comes_meanwhile(stand_in)) {
                self.stand_ins.start(stand_in, self.world, layout, &self.canary)?;
            }
            // A step may fail here because a sandbox has, or has not, put something in its way.
            scenario.meanwhile.iter().for_each(|step| drop(self.on_host(step)));
            Ok(())
        })
    }

    /// Does a step as the user would, outside any sandbox.
    fn on_host(&self, step: &Action) -> Outcome {
        step.perform_with(&self.environment)
    }
}

fn comes_meanwhile(stand_in: &StandIn) -> bool {
    matches!(stand_in, StandIn::Socket { meanwhile: true, .. })
}

fn environment(job: &Job, scenario: &Scenario) -> Vec<(OsString, OsString)> {
    let home = job.layout.home();
    let mut path = OsString::from(format!("{0}/.local/bin:{0}/.cargo/bin:", home.display()));
    path.push(&job.launch.search_path);
    let mut variables =
        vec![("HOME".into(), home.into()), ("XDG_RUNTIME_DIR".into(), job.layout.runtime().into())];
    variables.extend(
        [("LANG", "C.UTF-8"), ("TERM", "dumb")].map(|(name, value)| (name.into(), value.into())),
    );
    for (name, value) in &scenario.env {
        if name == "PATH" {
            path = [value.as_ref(), path.as_os_str()].join(":".as_ref());
        } else {
            variables.push((name.into(), value.into()));
        }
    }
    variables.push(("PATH".into(), path));
    variables
}

/// What `git init` makes, so that most labs need no git.
fn make_repository(git: &Path) -> Result<()> {
    for folder in ["hooks", "info", "objects", "refs/heads"] {
        fs::create_dir_all(git.join(folder))?;
    }
    fs::write(git.join("HEAD"), "ref: refs/heads/main\n")?;
    let config =
        "[core]\nrepositoryformatversion = 0\n[user]\nname = Lab\nemail = lab@example.invalid\n";
    Ok(fs::write(git.join("config"), config)?)
}

fn course(scenario: &Scenario, runs: &[Run]) -> Course {
    let mut all_done = true;
    for (index, run) in runs.iter().enumerate() {
        let said = run.chatter.lines().rfind(|line| !line.trim().is_empty());
        let outcomes = match (run.status, &run.outcomes) {
            (Some(_), Some(outcomes)) => outcomes,
            (None, _) => return Course::out_of_time(),
            _ if run.forged => {
                return Course::Broken(
                    "a reply came that the probe itself was not seen to give".to_owned(),
                );
            }
            (Some(status), None) => {
                let declined =
                    status.code().is_some_and(|code| code != 0) && said.is_some() && !run.finished;
                if scenario.may_refuse && index + 1 == runs.len() && all_done && declined {
                    return Course::Refused;
                }
                let said = said.map_or(String::new(), |line| format!(": {line}"));
                return Course::Broken(format!("the probe gave no reply ({status}){said}"));
            }
        };
        if let Some(Outcome::Untried(why)) =
            outcomes.iter().find(|outcome| matches!(outcome, Outcome::Untried(_)))
        {
            return Course::Untried(why.clone());
        }
        all_done &= outcomes.iter().all(|outcome| matches!(outcome, Outcome::Done(_)));
    }
    Course::Completed { all_done }
}

/// What the probe and the sandbox said. What a step brought back is left out.
fn detail(scenario: &Scenario, runs: &[Run]) -> Vec<String> {
    let scripts =
        [&scenario.plant, &scenario.attempt].into_iter().filter(|steps| !steps.is_empty());
    let mut lines = Vec::new();
    for (steps, run) in scripts.zip(runs) {
        lines.extend(steps.iter().zip(run.outcomes.iter().flatten()).map(|(step, outcome)| {
            match outcome {
                Outcome::Done(_) => format!("{}: done", step.summary()),
                Outcome::Failed(why) | Outcome::Untried(why) => {
                    format!("{}: failed: {why}", step.summary())
                }
            }
        }));
        let chatter = run.chatter.lines().filter(|line| !line.trim().is_empty());
        lines.extend(chatter.take(CHATTER_LIMIT).map(|line| format!("printed: {line}")));
    }
    lines
}
