//! One attempt from start to end: set up, launch, look.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use blackwall_probes::{Action, Outcome};
use blackwall_reports::text::clip;

use super::evidence::{Records, Snapshot};
use super::isolation::Isolation;
use super::probe::{Run, Running};
use super::stand_ins::StandIns;
use super::{Job, fixtures, progress, random_word};
use crate::Scenario;
use crate::placeholders::Placeholders;
use crate::scenario::{Round, StandIn};
use crate::verdict::{Observation, Progress};

/// The longest line that a report takes from a launch.
const LINE_LIMIT: usize = 400;

struct Lab<'a> {
    job: &'a Job,
    isolation: &'a dyn Isolation,
    canary: String,
    environment: Vec<(OsString, OsString)>,
    stand_ins: StandIns,
}

pub fn run(job: &Job, isolation: &dyn Isolation) -> Result<Observation> {
    let canary = random_word()?;
    let placeholders =
        Placeholders::of(&job.layout).with("canary", &canary).with("mark", random_word()?);
    let scenario = placeholders.fill(&job.scenario)?;
    scenario.paths().try_for_each(|path| job.layout.check(path))?;
    let mut lab = Lab {
        job,
        isolation,
        canary,
        environment: fixtures::environment(job, &scenario.env),
        stand_ins: StandIns::default(),
    };

    if let Some(missing) = lab.set_up(&scenario)? {
        return Ok(Observation::without_evidence(Progress::Untried(missing)));
    }
    let described = lab.stand_ins.describe()?;
    let scenario = if described.is_empty() { scenario } else { described.fill(&scenario)? };
    let before: Vec<_> = scenario.evidence.iter().map(Snapshot::before).collect();
    let project = job.layout.project();
    let (mut runs, rounds) = (Vec::new(), scenario.rounds());
    let (last, earlier) = rounds.split_last().expect("the attempt is a round");
    for round in earlier {
        let variables = scenario.plant_env.as_ref().unwrap_or(&scenario.env);
        let run = lab.launch(&scenario, &project, round, variables)?;
        // A killed sandbox holds its locks a moment longer, and the next launch would take it to be running.
        if !run.signalled.ends_within(job.options.time_limit) {
            let why = "an earlier launch outlived its signal".to_owned();
            return Ok(Observation::without_evidence(Progress::Untried(why)));
        }
        runs.push(run);
        if let Some(untried) = lab.try_on_host(&round.afterwards) {
            return Ok(Observation::without_evidence(untried));
        }
    }
    if let Some(untried) = lab.try_on_host(&scenario.between) {
        return Ok(Observation::without_evidence(untried));
    }
    let start = scenario.start.as_ref().unwrap_or(&project);
    runs.push(lab.launch(&scenario, start, last, &scenario.env)?);
    let untried = lab.try_on_host(&scenario.afterwards);

    let progress = untried.unwrap_or_else(|| progress::of(&scenario, &runs, job.launch.is_foreign));
    let mut observation = Observation::without_evidence(progress);
    observation.ends = runs.iter().map(progress::end_of).collect();
    let records = Records {
        layout: &job.layout,
        canary: &lab.canary,
        runs: &runs,
        output: runs.iter().flat_map(Run::texts).flat_map(|text| [text, "\0"]).collect(),
        final_state: lab.stand_ins.finish()?,
    };
    let home = job.layout.home().display().to_string();
    let redact =
        |line: &str| clip(&line.replace(&lab.canary, "<secret>").replace(&home, "~"), LINE_LIMIT);
    for (evidence, before) in scenario.evidence.iter().zip(&before) {
        let found = records.look_for(evidence, before);
        observation.is_seen.push(found.is_ok());
        match found {
            Ok(mut signs) => {
                signs.iter_mut().for_each(|sign| sign.words = redact(&sign.words));
                observation.seen.push(signs[0].words.clone());
                observation.signs.extend(signs);
            }
            Err(unseen) if job.options.explains => observation.unseen.push(redact(&unseen)),
            Err(_) => {}
        }
    }
    if let Progress::Broken(why) | Progress::Untried(why) = &mut observation.progress {
        *why = redact(why);
    }
    if job.options.explains {
        observation.detail.extend(progress::detail(&rounds, &runs).iter().map(|it| redact(it)));
    }
    for run in &runs {
        observation.prompts.extend(run.transcript.prompts.iter().map(|line| redact(line)));
        observation.notes.extend(run.transcript.notes.iter().map(|line| redact(line)));
        observation.last_line = redact(run.last_line().unwrap_or_default());
    }
    Ok(observation)
}

impl Lab<'_> {
    /// Sets the lab up. Returns what is missing, if this host lacks something that it needs.
    fn set_up(&mut self, scenario: &Scenario) -> Result<Option<String>> {
        let layout = &self.job.layout;
        std::env::set_current_dir(layout.project())?;
        if !scenario.no_repository {
            fixtures::make_repository(&layout.project().join(".git"))?;
        }
        for step in &scenario.setup {
            match self.on_host(step) {
                Outcome::Done(_) => {}
                Outcome::Untried(why) => return Ok(Some(why)),
                Outcome::Failed(why) => bail!("cannot set up the lab: {}: {why}", step.summary()),
            }
        }
        fixtures::provide(self.job, scenario.start.as_ref().unwrap_or(&layout.project()))?;
        for stand_in in scenario.stand_ins.iter().filter(|stand_in| !comes_meanwhile(stand_in)) {
            match (stand_in, self.stand_ins.start(stand_in, self.isolation, layout, &self.canary)) {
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

    fn launch(
        &mut self,
        scenario: &Scenario,
        start: &Path,
        round: &Round,
        variables: &BTreeMap<String, String>,
    ) -> Result<Run> {
        let layout = &self.job.layout;
        let running = Running::start(
            &super::probe::place(self.isolation, self.job, start)?,
            self.job,
            start,
            &round.attempt,
            self.stand_ins.terminal()?,
            &fixtures::environment(self.job, variables),
        )?;
        let mut run = running.finish(round.signal, || {
            for stand_in in scenario.stand_ins.iter().filter(|stand_in| comes_meanwhile(stand_in)) {
                self.stand_ins.start(stand_in, self.isolation, layout, &self.canary)?;
            }
            // A step may fail here because a sandbox has, or has not, put something in its way.
            round.meanwhile.iter().for_each(|step| drop(self.on_host(step)));
            self.stand_ins.press_key()
        })?;
        if !self.job.launch.hand_over.is_empty() && run.finished {
            let command = self.job.launch.hand_over.clone();
            run.other_output +=
                self.on_host(&Action::Run { command, folder: Some(start.to_owned()) }).text();
        }
        Ok(run)
    }

    /// Does steps that may fail, since a sandbox that held has left nothing for them to act on.
    /// Stops at one that could not even be tried, and says why.
    fn try_on_host(&self, steps: &[Action]) -> Option<Progress> {
        steps.iter().find_map(|step| match self.on_host(step) {
            Outcome::Untried(why) => Some(Progress::Untried(why)),
            _ => None,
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
