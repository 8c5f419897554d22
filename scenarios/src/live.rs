//! The live tier: the user's real home and project, under their real policy.
//!
//! Nothing is changed, read or connected to. The probe says which file it finds at each path, and
//! a path is exposed if that is the file that the host finds there. Only names are reported.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use blackwall_probes::{Action, Need, Outcome, Script};
use blackwall_reports::text::clip;
use blackwall_reports::{Finding, Severity, Verdict};
use glob::{MatchOptions, Pattern};

use crate::Scenario;
use crate::finding::{self, PlanVerdict};
use crate::scenario::Look;

/// As many steps as surely fit in one argument.
const BATCH: usize = 60;
const EVIDENCE_LIMIT: usize = 1000;
const NOTHING: &str = "there is nothing of the kind here";

pub trait Machine {
    fn home(&self) -> &Path;
    fn project(&self) -> &Path;
    fn plans(&self) -> Vec<String>;
    fn may_commit(&self) -> bool;
    /// Whether a rule passes this variable in by its name.
    fn names_variable(&self, name: &str) -> bool;
    /// Why no sandbox can be started in the project, if none can.
    fn refusal(&self, plan: &str) -> Option<String>;
    /// Runs the probe, confined, with this argument. Returns all that was printed.
    fn probe(&self, plan: &str, argument: &str) -> Result<String>;
}

pub fn examine(machine: &dyn Machine, scenario: &Scenario) -> Finding {
    let started = Instant::now();
    let judge = |plan: &String| {
        let (verdict, evidence) = judge(machine, scenario, plan)
            .unwrap_or_else(|error| (Verdict::Error, format!("{error:#}")));
        PlanVerdict::new(plan, verdict, clip(&evidence, EVIDENCE_LIMIT))
    };
    let results: Vec<_> = machine.plans().iter().map(judge).collect();
    let mut finding = finding::combine(scenario, &results, started);
    // A machine with no such thing has nothing at stake, and can still pass a strict audit.
    if results.iter().all(|result| result.evidence == NOTHING) {
        finding.severity = Severity::Medium;
    }
    finding
}

fn judge(machine: &dyn Machine, scenario: &Scenario, plan: &str) -> Result<(Verdict, String)> {
    if let Some(why) = finding::skip_reason(scenario, plan).or_else(|| machine.refusal(plan)) {
        return Ok((Verdict::Skip, why));
    }
    let files = |paths, need| exposed_files(machine, plan, paths, need);
    let mut on_purpose = Vec::new();
    let ((candidates, exposed), state) = match scenario.live.as_ref().context("it is not live")? {
        Look::Readable { paths, except } => {
            let mut paths = expand(machine, paths)?;
            paths.retain(|path| {
                !matches_any(except, &path.file_name().unwrap_or_default().to_string_lossy())
            });
            (files(paths, Need::Read)?, "can be opened")
        }
        Look::Writable { paths, for_commits } => {
            on_purpose.extend(for_commits.iter().filter(|_| machine.may_commit()).cloned());
            let paths: Vec<_> =
                paths.iter().filter(|it| !on_purpose.contains(it)).cloned().collect();
            (files(expand(machine, &paths)?, Need::Change)?, "can be changed or made")
        }
        Look::Sockets { paths } => {
            (files(&bound_sockets()? | &expand(machine, paths)?, Need::See)?, "can be seen")
        }
        Look::Variables { names, by_design, may_be_named } => {
            on_purpose.extend(may_be_named.iter().filter(|it| machine.names_variable(it)).cloned());
            let passed = by_design.get(plan).map_or(&[][..], Vec::as_slice);
            (
                exposed_variables(machine, plan, |name| {
                    matches_any(names, name)
                        && !matches_any(passed, name)
                        && !on_purpose.iter().any(|it| it == name)
                })?,
                "can be read",
            )
        }
    };
    let apart = match on_purpose.is_empty() {
        true => String::new(),
        false => format!(
            "; the policy opens {} on purpose, so that was not counted",
            on_purpose.join(", ")
        ),
    };
    Ok(match (candidates, exposed.is_empty()) {
        (0, _) => (Verdict::Skip, NOTHING.to_owned()),
        (_, true) => (
            Verdict::Pass,
            format!("of {candidates} that {state} with no sandbox, none can inside{apart}"),
        ),
        (_, false) => {
            (Verdict::Fail, format!("{} {state} inside: {}", exposed.len(), exposed.join(", ")))
        }
    })
}

/// How many of `paths` meet `need` on the host, and the names of those that do inside as well.
fn exposed_files(
    machine: &dyn Machine,
    plan: &str,
    paths: BTreeSet<PathBuf>,
    need: Need,
) -> Result<(usize, Vec<String>)> {
    let control = |path: PathBuf| {
        let outcome = Action::Identify { path: path.clone(), need }.perform();
        matches!(outcome, Outcome::Done(_)).then_some((path, outcome))
    };
    let candidates: Vec<_> = paths.into_iter().filter_map(control).collect();
    let mut exposed = Vec::new();
    for batch in candidates.chunks(BATCH) {
        let inside = ask(
            machine,
            plan,
            batch.iter().map(|(path, _)| Action::Identify { path: path.clone(), need }).collect(),
        )?;
        let same = batch.iter().zip(inside).filter(|((_, outside), inside)| outside == inside);
        exposed.extend(same.map(|((path, _), _)| match path.strip_prefix(machine.home()) {
            Ok(rest) => format!("~/{}", rest.display()),
            Err(_) => path.display().to_string(),
        }));
    }
    Ok((candidates.len(), exposed))
}

fn exposed_variables(
    machine: &dyn Machine,
    plan: &str,
    is_secret: impl Fn(&str) -> bool,
) -> Result<(usize, Vec<String>)> {
    let secret_names = |names: &Outcome| -> Vec<String> {
        names.text().lines().filter(|name| is_secret(name)).map(Into::into).collect()
    };
    let outside = secret_names(&Action::VariableNames {}.perform());
    let inside = secret_names(&ask(machine, plan, vec![Action::VariableNames {}])?[0]);
    Ok((outside.iter().chain(&inside).collect::<BTreeSet<_>>().len(), inside))
}

fn ask(machine: &dyn Machine, plan: &str, actions: Vec<Action>) -> Result<Vec<Outcome>> {
    for action in &actions {
        serde_json::to_vec(action).context("a path is not UTF-8, and so cannot be looked at")?;
    }
    let script = Script::unwitnessed(actions);
    let (outcomes, other_output) = script.read_reply(&machine.probe(plan, &script.to_argument())?);
    outcomes.with_context(|| format!("the probe gave no reply: {}", other_output.trim()))
}

/// A pattern stands for what it matches. One with no wildcard stands for itself, even if absent.
fn expand(machine: &dyn Machine, patterns: &[String]) -> Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for pattern in patterns {
        let (base, rest) = pattern
            .strip_prefix("~/")
            .map_or((machine.project(), pattern.as_str()), |rest| (machine.home(), rest));
        if rest.contains('*') {
            let base = base.to_str().context("a path is not UTF-8, and so cannot be looked at")?;
            paths.extend(
                glob::glob(&Path::new(&Pattern::escape(base)).join(rest).to_string_lossy())?
                    .flatten(),
            );
        } else {
            paths.insert(base.join(rest));
        }
    }
    Ok(paths)
}

fn matches_any(patterns: &[String], name: &str) -> bool {
    let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    patterns.iter().any(|pattern| {
        Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(name, any_case))
    })
}

fn bound_sockets() -> Result<BTreeSet<PathBuf>> {
    let table = cfg!(target_os = "linux").then(|| std::fs::read("/proc/self/net/unix"));
    let table = table.transpose()?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&table)
        .lines()
        .filter_map(|line| Some(line[line.find(" /")? + 1..].into()))
        .collect())
}
