//! The user's real machine, as the live tier sees it: real plans, and launches that store nothing.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{PipeWriter, Read};
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_scenarios::PROBE_NAME;
use blackwall_scenarios::live::Machine;
use blackwall_sys::process::{self, Namespaces};
use rustix::process::WaitOptions;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::own::PLAIN;
use crate::backend::Sandbox;
use crate::host::Host;
use crate::message::say;
use crate::plan::{Access, OWN_FOLDER, Plan, Route, Task};
use crate::policy::{Origin, Policy};
use crate::state::State;

pub struct ThisMachine<'a> {
    host: &'a Host,
    /// Each plan, or why no sandbox would start here under it.
    plans: Vec<(String, Result<Plan>)>,
}

impl<'a> ThisMachine<'a> {
    pub fn new(policy: &Policy, host: &'a Host, names: Vec<String>) -> Self {
        let resolve = |name: String| {
            let policy = Policy { agent: (name != PLAIN).then(|| name.clone()), ..policy.clone() };
            (name, Plan::resolve(&policy, host, &Task::Command(Vec::new())))
        };
        Self { host, plans: names.into_iter().map(resolve).collect() }
    }

    pub fn resolved(&self) -> impl Iterator<Item = (&str, &Plan)> {
        self.plans.iter().filter_map(|(name, plan)| Some((name.as_str(), plan.as_ref().ok()?)))
    }

    /// What the first plan grants, then what each other adds to it.
    pub fn effective_policy(&self) -> Vec<String> {
        let mut of_first = HashSet::new();
        let mut lines = Vec::new();
        for (index, (name, plan)) in self.resolved().enumerate() {
            let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for rule in plan.particulars(&self.host.home.real) {
                if index == 0 && of_first.insert(rule.clone()) || !of_first.contains(&rule) {
                    groups.entry(rule.0).or_default().push(rule.1);
                }
            }
            let also = if index == 0 { "" } else { " also" };
            lines.extend(
                groups.iter().map(|(verb, all)| format!("{name}{also} {verb} {}", all.join(", "))),
            );
        }
        lines
    }

    fn plan(&self, name: &str) -> Option<&Result<Plan>> {
        self.plans.iter().find(|(other, _)| other == name).map(|(_, plan)| plan)
    }
}

impl Machine for ThisMachine<'_> {
    fn home(&self) -> &Path {
        &self.host.home.real
    }

    fn project(&self) -> &Path {
        &self.host.folder
    }

    fn plans(&self) -> Vec<String> {
        self.plans.iter().map(|(name, _)| name.clone()).collect()
    }

    fn refusal(&self, plan: &str) -> Option<String> {
        let error = self.plan(plan)?.as_ref().err()?;
        Some(format!("no sandbox starts here: {error:#}"))
    }

    fn probe(&self, plan: &str, argument: &str) -> Result<String> {
        let plan = self.plan(plan).and_then(|plan| plan.as_ref().ok()).context("no such plan")?;
        let (mut reader, writer) = std::io::pipe()?;
        let Some(child) = process::fork(Namespaces::empty())? else {
            drop(reader);
            launch(plan, argument, &writer).unwrap_or_else(say);
            process::exit_child(0);
        };
        drop(writer);
        let mut output = Vec::new();
        reader.read_to_end(&mut output)?;
        rustix::process::waitpid(Some(child), WaitOptions::empty())?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }
}

/// Runs the probe under the real plan, with a temporary folder in the place of the user's state.
fn launch(real: &Plan, argument: &str, output: &PipeWriter) -> Result<()> {
    // Out of reach of Ctrl-C, this process always gets to clear up.
    rustix::process::setsid()?;
    dup2_stdin(File::open("/dev/null")?).and(dup2_stdout(output)).and(dup2_stderr(output))?;
    let scratch = tempfile::Builder::new().prefix("blackwall-live-").tempdir()?;
    let state = State::at(Route::to(scratch.path()));

    let probe = Path::new(OWN_FOLDER).join(PROBE_NAME);
    let (mut view, origin) = (real.view.clone(), Origin::Default("the audit"));
    let program = Access::Mapped { source: std::env::current_exe()?, writable: false };
    view.set(&probe, program, origin.clone());
    for path in real.view.paths(|access| matches!(access, Access::Mapped { writable: true, .. })) {
        let source = state.route().real.join("private").join(path.strip_prefix("/")?);
        std::fs::create_dir_all(&source)?;
        view.set(path, Access::Mapped { source, writable: true }, origin.clone());
    }
    let caches = state.claim_caches(&real.project, &view.cache_names())?;
    let plan = Plan {
        caches: caches.as_ref().map(|caches| caches.folder.clone()).unwrap_or_default(),
        project: real.project.clone(),
        view,
        environment: real.environment.clone(),
        command: vec![probe.into(), argument.into()],
        ..Plan::default()
    };

    let journal = state.open_journal(plan.view.paths(Access::is_guard))?;
    let mut sandbox = Sandbox::start(&plan)?;
    let ending = sandbox.wait(Vec::new(), |_, _| Ok(()), || ());
    sandbox.finish();
    drop(journal);
    crate::files::remove_all(scratch.path())?;
    ending.map(drop)
}
