//! The bubblewrap back end, for hosts that let only `bwrap` make namespaces.
//!
//! It makes the mounts, and then starts this program again as the init. Some hosts leave that no
//! capabilities. It then has no resolver, and ends the sandbox if a seal drops.

mod arguments;

use std::collections::BTreeSet;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use arguments::Arguments;
use blackwall_paths::Host;
use blackwall_paths::files::open_folder;
use blackwall_plan::{Access, Plan, find_program};
use blackwall_policy::Backend;
use blackwall_sys::mount;
use blackwall_sys::namespaces::{self, Namespaces};
use rustix::fs::Mode;
use rustix::process::Pid;

use super::guards::{self, Guards};
use super::init::{self, Mounts};
use super::{mounts, network};
use crate::channel::Channel;
use crate::handover;
use crate::job::Inheritance;
use crate::supervisor::{Started, await_beginning};
use crate::tree::Tree;

/// The name under which this program acts as the init.
pub const HELPER: &str = "blackwall-init";
const MANY_GUARDS: usize = 64;
const MANY_NAMES: usize = 1000;
/// The init's second argument, if it is to mount some of the guards.
const SOME_ARE_LEFT: &str = "--guards";

pub(super) fn start(
    plan: &Plan,
    host: &Host,
    inheritance: &Inheritance,
    host_sockets: &BTreeSet<PathBuf>,
) -> Result<Started> {
    ensure!(plan.draft.is_none(), "bubblewrap cannot make a draft");
    let program = find_program(host, "bwrap").context(
        "`bwrap` is not on PATH, outside the folders that a sandbox can write; install bubblewrap",
    )?;
    let (locks, impossible) = crate::claim_placeholders(plan)?;
    let mut plan = plan.for_back_end();
    for path in impossible {
        plan.view.at(path).map(|rule| guards::do_without(path, &rule.value)).transpose()?;
        plan.view.withdraw(path);
    }
    let launch = |is_warm| {
        let with = |left: &_| {
            launch(&program.resolved().real, &plan, inheritance, host_sockets, left, is_warm)
        };
        let mut left = left_to_init(&plan);
        // Bubblewrap hides a socket under a file with no name, on which nothing more can be mounted.
        if host_sockets.iter().any(|socket| left.contains(&**socket)) {
            left.clear();
        }
        // An init with no capabilities ends before it has begun, if any mount is left to it.
        with(&left)
            .or_else(|error| if left.is_empty() { Err(error) } else { with(&BTreeSet::new()) })
    };
    // Before 0.11, or when setuid, it has no overlays. Caches then start cold.
    let wants_overlay =
        plan.view.paths(|it| matches!(it, Access::Cache { warm: Some(_), .. })).next().is_some();
    let started =
        launch(true).or_else(|error| if wants_overlay { launch(false) } else { Err(error) });
    Ok(Started { locks, ..started.map_err(|error| blame_large_folder(error, &plan))? })
}

/// Each name in a frozen folder takes a descriptor and three of bubblewrap's 9,000 arguments.
fn blame_large_folder(error: anyhow::Error, plan: &Plan) -> anyhow::Error {
    let frozen = plan.view.paths(|it| matches!(it, Access::Frozen { .. }));
    match frozen.map(|it| (plan.view.paths_in(it).count() - 1, it)).max() {
        Some((names @ MANY_NAMES.., folder)) => error.context(format!(
            "{} is frozen to keep a denied name out of it, and its {names} names may be too many for bubblewrap; \
             create the denied name, or let the native back end run",
            folder.display()
        )),
        _ => error,
    }
}

/// Bubblewrap reads the whole mount table for each mount, so where there are many guards, the init makes
/// those that it can. They are the seals and pins that hold nothing else.
fn left_to_init(plan: &Plan) -> BTreeSet<&Path> {
    let is_simple = |access: &Access| {
        matches!(
            access,
            Access::Sealed
                | Access::Pinned
                | Access::Hidden
                | Access::Shadowed(_)
                | Access::Absent
                | Access::Index { .. }
        )
    };
    let others: BTreeSet<_> =
        plan.view.paths(|it| !is_simple(it)).flat_map(Path::ancestors).collect();
    let left: BTreeSet<_> = plan.view.paths(is_simple).filter(|it| !others.contains(it)).collect();
    if left.len() > MANY_GUARDS { left } else { BTreeSet::new() }
}

fn launch(
    program: &Path,
    plan: &Plan,
    inheritance: &Inheritance,
    host_sockets: &BTreeSet<PathBuf>,
    left_to_init: &BTreeSet<&Path>,
    is_warm: bool,
) -> Result<Started> {
    let arguments = Arguments::of(plan, host_sockets, left_to_init, is_warm)?;
    let (channel, inner) = Channel::pair()?;
    let (asking, answering) = Channel::pair()?;
    // Its own complaints are caught, and the init takes the real stream up again.
    let errors = std::io::stderr().as_fd().try_clone_to_owned()?;
    let (handover, number) = handover::write(plan, inheritance, &[&inner, &answering, &errors])?;
    let mut bwrap = Command::new(program);
    bwrap.env_clear().stderr(Stdio::piped()).args([
        "--unshare-user-try",
        "--unshare-pid",
        "--unshare-net",
        "--unshare-ipc",
    ]);
    if !Mode::from_raw_mode(program.metadata()?.mode()).contains(Mode::SUID) {
        bwrap.args(["--cap-add", "ALL"]);
    }
    bwrap
        .args(["--as-pid-1", "--die-with-parent", "--chdir", "/"])
        .args(&arguments.words)
        .arg(number)
        .args((!left_to_init.is_empty()).then_some(SOME_ARE_LEFT));
    let mut child = bwrap
        .spawn()
        .map_err(crate::job::explain_fork)
        .with_context(|| format!("cannot start {}", program.display()))?;
    drop((arguments, handover, inner, answering, errors));

    let first = Pid::from_child(&child);
    let Some(is_capable) = await_beginning(first, &channel)? else {
        let mut complaint = String::new();
        child
            .stderr
            .take()
            .context("it has no output")?
            .take(1000)
            .read_to_string(&mut complaint)?;
        return Err(anyhow!(
            "{} failed ({}); `blackwall doctor` prints the fix",
            program.display(),
            complaint.trim()
        ));
    };
    let info = super::info(Backend::Bwrap, is_capable, is_warm);
    Ok(Started::new(first, channel, info, network::handle(asking)))
}

/// Goes on as the init, in bubblewrap's namespaces.
pub(crate) fn go_on_inside(
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
    given: Vec<OwnedFd>,
) -> anyhow::Error {
    let Ok([sockets, errors]) = <[_; 2]>::try_from(given) else {
        return anyhow!("a descriptor is missing");
    };
    if let Err(error) = rustix::stdio::dup2_stderr(errors) {
        return error.into();
    }
    // Bubblewrap's mounts belong to another user namespace than any capabilities that it has left.
    let is_capable =
        namespaces::enter(Namespaces::NEWNS).and_then(|()| mount::stop_propagation()).is_ok();
    if !is_capable && some_are_left() {
        return anyhow!("the init cannot mount");
    }
    init::main(plan, inheritance, Mounts::Built { is_capable }, launcher, sockets.into())
}

fn some_are_left() -> bool {
    std::env::args().nth(2).is_some_and(|it| it == SOME_ARE_LEFT)
}

/// Checks that each mount is where it was meant to be, since bubblewrap goes by path, and adds
/// those that it cannot make.
pub(super) fn inspect(plan: &Plan, is_capable: bool) -> Result<Guards<'_>> {
    let root = Tree(open_folder("/".as_ref())?);
    let mut guards = Guards::new(Tree(root.0.try_clone()?), plan)?;
    let left = if some_are_left() { left_to_init(plan) } else { BTreeSet::new() };
    for (path, rule) in plan.view.entries() {
        let name = path.display();
        if left.contains(path) || matches!(rule.value, Access::Index { .. } | Access::Absent) {
            guards.add(path, &rule.value).with_context(|| format!("cannot seal {name}"))?;
            continue;
        }
        let found = root.locate(path).and_then(blackwall_paths::files::kind_of);
        let is_link =
            found.with_context(|| format!("{name} changed during the launch"))?.is_symlink();
        match &rule.value {
            Access::Shadowed(_) if is_capable => drop(guards.add(path, &rule.value)?),
            Access::Shadowed(_) => ensure!(guards.adopt(path, &Access::Sealed)?, "{name} is not sealed"),
            access if access.is_guard() && is_link => guards.add(path, access).map(drop).with_context(|| format!(
                "{name} is a protected link, which bubblewrap cannot keep in place on this host; \
                 put a real file there, or let the native back end run (`blackwall doctor` says how)"
            ))?,
            access if access.is_guard() => ensure!(guards.adopt(path, access)?, "{name} is not sealed"),
            access => ensure!(is_link == matches!(access, Access::Link(_)), "{name} changed during the launch"),
        }
    }
    if mounts::is_root()? {
        for path in mounts::DEVICES
            .map(|name| Path::new("/dev").join(name))
            .into_iter()
            .chain(plan.view.paths(|it| *it == Access::Device).map(Path::to_owned))
            .chain(["/proc".into()])
        {
            mount::make_read_only(root.locate(&path)?).context(
                "cannot confine root through this bubblewrap; start as an ordinary user",
            )?;
        }
    }
    guards.watch()?;
    Ok(guards)
}
