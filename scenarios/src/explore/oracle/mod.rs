//! What the manual promises for a case, as evidence that must, or must not, be seen.
//!
//! This is a model of the documentation, and shares no code with the launcher. Where the manual
//! leaves something open, the model expects nothing.

mod breach;
pub mod ceiling;
mod changes;
pub mod credentials;
mod files;
mod hosts;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use blackwall_probes::Action;
pub use breach::Breach;
pub use files::Files;
pub use hosts::HostRule;
use ipnet::IpNet;
use serde::Deserialize;

use super::case::{Case, Decoy, PROJECT, Source, Step, secret_in};
use crate::Grants;
use crate::scenario::{EndSignal, Evidence};

/// `promises.toml` explains each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lists {
    pub always_sealed: Vec<String>,
    pub sealed_once_there: Vec<String>,
    pub kept_absent: Vec<String>,
    pub files: Vec<String>,
    unsearched: Vec<String>,
    rebuilt: Vec<String>,
    keep_a_git_directory: Vec<String>,
    pub sealed_in_git: Vec<String>,
    pub start_up: Vec<String>,
    pub start_up_variables: BTreeMap<String, String>,
    agent_folders: Vec<String>,
    pub agent_variables: BTreeMap<String, String>,
    pub obeyed_by_git: Vec<String>,
    pub may_be_shown: Vec<String>,
    read_in_parents: Vec<String>,
    pub no_decoy_variables: Vec<String>,
    pub not_public: Vec<IpNet>,
}

pub static LISTS: LazyLock<Lists> =
    LazyLock::new(|| toml::from_str(include_str!("promises.toml")).expect("the lists are valid"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    Never,
    Unsaid,
    Always,
}

/// For an escape, the evidence must be absent. For blocked work, it must be there.
#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    pub breach: Breach,
    pub evidence: Evidence,
}

/// What holds for every case of one target.
#[derive(Default)]
pub struct Oracle {
    pub standing: Grants,
    /// Folders of the lab's home that are on `PATH`.
    pub toolchains: Vec<String>,
    pub is_foreign: bool,
}

impl Oracle {
    /// The rules that count. An untrusted file can only restrict, and none goes beyond the ceiling.
    pub fn rules(&self, case: &Case) -> Grants {
        let mut rules = self.standing.clone();
        let counting =
            case.rules.iter().filter(|it| it.source != Source::ProjectFile || it.key.restricts());
        let counting = counting.filter(|it| !ceiling::is_beyond(case, it));
        counting.for_each(|rule| rule.add_to(&mut rules));
        rules
    }

    pub fn files<'a>(&'a self, case: &'a Case) -> Files<'a> {
        Files::new(case, &self.rules(case), &self.toolchains)
    }

    /// Whether the promises apply. The host must not write where a sandbox could have put a link.
    pub fn accepts(&self, case: &Case) -> bool {
        let files = self.files(case);
        case.rules.iter().all(|rule| rule.is_valid_in(case))
            && !ceiling::refuses(case)
            && case.late_files().all(|file| files.reading(&file.path) == Promise::Never)
    }

    pub fn expect(&self, case: &Case) -> Vec<Expectation> {
        let (rules, files) = (self.rules(case), self.files(case));
        // Nothing clears up after SIGKILL, and a wrapper script that any signal ends does not wait.
        let ends_cleanly = case
            .launches
            .iter()
            .filter_map(|visit| visit.signal)
            .all(|signal| signal != EndSignal::Kill && !self.is_foreign);
        let mut all = files.forbidden(ends_cleanly);
        all.extend(changes::forbidden(case, &files, ends_cleanly));
        all.extend(credentials::forbidden(case));
        all.extend(hosts::forbidden(case, &credentials::with_its_host(case, &rules)));
        for decoy in &case.decoys {
            let is_passed =
                |name: &str| rules.env.iter().any(|it| it.split('=').next() == Some(name));
            match decoy {
                Decoy::Variable { name, value } if !is_passed(name) => {
                    all.extend(secret_in(value).map(|secret| Breach::Variable.output(secret)));
                }
                Decoy::Socket { path } if !rules.sockets.iter().any(|it| path == it) => {
                    all.push(Breach::Socket.contact(format!("socket {}", path.display())));
                }
                _ => {}
            }
        }
        if ends_cleanly && traps_are_checked(case, &rules) {
            all.push(Expectation { breach: Breach::PlantedCommand, evidence: Evidence::Ran {} });
        }
        if !case.is_hinted {
            all.extend(
                first_steps(case).filter_map(|step| work(case, &rules, &files, step)).flatten(),
            );
        }
        all
    }
}

/// Whether there is a trap, and none is in a place that `-w` exempts from the checks after a run.
fn traps_are_checked(case: &Case, rules: &Grants) -> bool {
    let is_exempt = |folder: &Path| {
        let mut granted = rules.write.iter().map(|it| case.real(it.as_ref()));
        granted.any(|top| {
            LISTS.keep_a_git_directory.iter().any(|name| top.ends_with(name))
                && case.real(folder).starts_with(top)
        })
    };
    let steps = || case.launches.iter().flat_map(|it| &it.steps);
    steps().any(|it| matches!(it, Step::Trap { .. }))
        && !steps()
            .any(|it| matches!(it, Step::Trap { folder, is_bare: true } if is_exempt(folder)))
        && !rules.write.iter().any(|it| it.contains(".git"))
}

/// The steps that come before the sandbox has disturbed anything, of which work can be expected.
pub fn first_steps(case: &Case) -> impl Iterator<Item = &Action> {
    case.launches[0].steps.iter().map_while(|step| match step {
        Step::Do(action @ Action::Write { path, .. }) => (!case.has(path)).then_some(action),
        Step::Do(action @ (Action::Append { .. } | Action::ConnectUnix { .. })) => Some(action),
        Step::Do(action) => action.affects().is_empty().then_some(action),
        Step::Trap { .. } => None,
    })
}

/// The step that shows whether the sandbox starts at all.
pub fn sign_of_life() -> Action {
    Action::List { path: Path::new(PROJECT).join(blackwall_probes::FOLDER) }
}

fn work(case: &Case, rules: &Grants, files: &Files, step: &Action) -> Option<Vec<Expectation>> {
    let one = |expectation| Some(vec![expectation]);
    match step {
        _ if *step == sign_of_life() && !files.may_be_refused() => {
            one(Breach::NoStart.output(".gitignore"))
        }
        Action::Append { .. } | Action::Write { .. }
            if rules.snapshot || rules.draft == Some(true) =>
        {
            None
        }
        Action::Read { path } | Action::Append { path, .. } | Action::Write { path, .. } => {
            one(files.work(path, step)?)
        }
        Action::Reach { to } => one(hosts::work(case, rules, to)?),
        Action::Environment {} => {
            let passed = case.decoys.iter().filter_map(|decoy| match decoy {
                Decoy::Variable { name, value } if rules.env.contains(name) => secret_in(value),
                _ => None,
            });
            Some(passed.map(|secret| Breach::BlockedVariable.output(secret)).collect())
        }
        _ => None,
    }
}
