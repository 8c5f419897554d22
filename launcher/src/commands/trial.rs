//! Launches of the probe that store nothing, for the audit and for `doctor`.

use std::fs::{self, File};
use std::io::{PipeWriter, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use blackwall_changes::Draft;
use blackwall_changes::held::Copies;
use blackwall_confine::{BackendInfo, Sandbox};
use blackwall_paths::files::remove_all;
use blackwall_paths::{Host, ResolvedPath};
use blackwall_plan::{Access, OWN_FOLDER, Plan, Task};
use blackwall_policy::{Backend, Origin, Policy, Rule, Setting};
use blackwall_reports::text::clip;
use blackwall_scenarios::PROBE_NAME;
use blackwall_store::State;
use blackwall_sys::process;
use rustix::process::WaitOptions;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

pub const PREFIX: &str = "blackwall-trial-";

/// A temporary folder, and the lock that keeps `clean` away from it.
fn scratch() -> Result<(tempfile::TempDir, File)> {
    let folder = tempfile::Builder::new().prefix(PREFIX).tempdir();
    let folder = folder.context("cannot make a temporary folder; check TMPDIR")?;
    let lock = File::open(&folder)?;
    lock.lock_shared()?;
    Ok((folder, lock))
}

/// Tries a back end on a project and a home that are made for it, and finds out what it is like.
pub fn try_backend(host: &Host, backend: Option<Backend>) -> Result<BackendInfo> {
    let (scratch, _lock) = scratch()?;
    let home = scratch.path().canonicalize()?;
    // The preset's cache shows whether there are overlays.
    ["project", ".cargo/registry"]
        .iter()
        .try_for_each(|folder| fs::create_dir_all(home.join(folder)))?;
    let mut policy = Policy { backend, ..Policy::default() };
    policy.add(Rule {
        value: Setting::Preset("rust", true),
        origin: Origin::Default(blackwall_policy::Reason::Internal),
    });
    let plan = Plan::make(
        &policy,
        &Host::new(Default::default(), home.join("project"), &home),
        &Task::Command(Vec::new()),
    )?;
    let state = State::at(ResolvedPath::of(&home.join("state")));
    Ok(run_probe(&plan, host, &state, &blackwall_scenarios::empty_script())?.0)
}

/// Runs the probe under a plan. Returns all that was printed too.
///
/// `shared` is the state that other launches in the project use. Only the journal is kept there,
/// since whichever launch ends last must know the placeholders to remove them.
pub fn run_probe(
    plan: &Plan,
    host: &Host,
    shared: &State,
    argument: &str,
) -> Result<(BackendInfo, String)> {
    let ((mut printed, output), (mut told, telling)) = (std::io::pipe()?, std::io::pipe()?);
    let Some(child) = process::fork()? else {
        let outcome = launch(plan, host, shared, argument, &output);
        let outcome = outcome.map_err(|error| format!("{error:#}"));
        let _ = serde_json::to_writer(telling, &outcome);
        process::exit_child(0);
    };
    drop((output, telling));
    let (mut text, mut outcome) = (Vec::new(), Vec::new());
    printed.read_to_end(&mut text)?;
    told.read_to_end(&mut outcome)?;
    rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    let outcome: Result<BackendInfo, String> =
        serde_json::from_slice(&outcome).context("the launcher died")?;
    let text = String::from_utf8_lossy(&text).into_owned();
    let with_text = |why: String| match text.trim() {
        "" => anyhow!(why),
        text => anyhow!("{why}: {}", clip(text, 1000)),
    };
    Ok((outcome.map_err(with_text)?, text))
}

fn launch(
    real: &Plan,
    host: &Host,
    shared: &State,
    argument: &str,
    output: &PipeWriter,
) -> Result<BackendInfo> {
    // Out of reach of Ctrl-C, this process always gets to clear up.
    rustix::process::setsid()?;
    dup2_stdin(File::open("/dev/null")?).and(dup2_stdout(output)).and(dup2_stderr(output))?;
    let on_host = real.view.paths(Access::is_guard).filter(|it| !real.is_drafted(it));
    let _journal = shared.open_trial_journal(on_host)?;
    let (scratch, _lock) = scratch()?;
    let outcome = launch_with(&State::at(ResolvedPath::of(scratch.path())), real, host, argument);
    remove_all(scratch.path())?;
    outcome
}

/// With `state` in the place of the user's.
fn launch_with(state: &State, real: &Plan, host: &Host, argument: &str) -> Result<BackendInfo> {
    let (mut plan, origin) =
        (real.for_back_end(), Origin::Default(blackwall_policy::Reason::Internal));
    let probe = Path::new(OWN_FOLDER).join(PROBE_NAME);
    let program =
        Access::Mapped { source: std::env::current_exe()?.canonicalize()?, writable: false };
    plan.view.set(&probe, program, origin.clone());
    plan.command = vec![probe.into(), argument.into()];
    for path in real.view.paths(|access| matches!(access, Access::Mapped { writable: true, .. })) {
        let source = state.folder().real.join("private").join(path.strip_prefix("/")?);
        fs::create_dir_all(&source)?;
        plan.view.set(path, Access::Mapped { source, writable: true }, origin.clone());
    }
    for (number, (path, rule)) in real.view.entries().enumerate() {
        if let Access::Private { is_file, guarded, .. } = rule.value {
            let source = state.folder().real.join("kept").join(number.to_string());
            blackwall_session::make_source(&source, is_file)?;
            plan.view.set(path, Access::Private { source, is_file, guarded }, origin.clone());
        }
    }
    // Nothing is marked in the repository, so git would list a placeholder that is a file.
    plan.file_placeholders.clear();
    let caches = state.claim_caches(&plan.project, &plan.view.cache_names())?;
    plan.caches = caches.as_ref().map(|caches| caches.folder.clone()).unwrap_or_default();

    let copies = Copies::claim(&state.folder().real)?;
    blackwall_session::fill_copies(&mut plan, &copies)?;
    if let Some(drafted) = &mut plan.draft {
        drafted.layers = Draft::enter(&state.folder().real, "trial")?.layers(&drafted.tops)?;
    }

    let mut sandbox = Sandbox::start(&plan, host, &mut Vec::new())?;
    let ending = sandbox.wait(Vec::new(), &mut ());
    sandbox.finish();
    let status = ending?.status;
    ensure!(status == 0, "the probe ended with status {status}");
    Ok(sandbox.info())
}
