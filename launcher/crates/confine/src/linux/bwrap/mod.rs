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

use super::guards::Guards;
use super::init::{self, Mounts};
use super::{mounts, network};
use crate::channel::Channel;
use crate::handover;
use crate::job::Inheritance;
use crate::supervisor::{Started, await_beginning};
use crate::tree::Tree;

/// The name under which this program acts as the init.
pub const HELPER: &str = "blackwall-init";

pub(super) fn start(
    plan: &Plan,
    host: &Host,
    inheritance: &Inheritance,
    host_sockets: &BTreeSet<PathBuf>,
) -> Result<Started> {
    let program = find_program(host, "bwrap").context(
        "`bwrap` is not on PATH, outside the folders that a sandbox can write; install bubblewrap",
    )?;
    let (locks, impossible) = crate::claim_placeholders(plan)?;
    let mut plan = plan.for_back_end();
    impossible.iter().for_each(|path| plan.view.withdraw(path));
    let launch =
        |is_warm| launch(&program.resolved().real, &plan, inheritance, host_sockets, is_warm);
    // Before 0.11, or when setuid, it has no overlays. Caches then start cold.
    let wants_overlay =
        plan.view.paths(|it| matches!(it, Access::Cache { warm: Some(_), .. })).next().is_some();
    let started =
        launch(true).or_else(|error| if wants_overlay { launch(false) } else { Err(error) })?;
    Ok(Started { locks, ..started })
}

fn launch(
    program: &Path,
    plan: &Plan,
    inheritance: &Inheritance,
    host_sockets: &BTreeSet<PathBuf>,
    is_warm: bool,
) -> Result<Started> {
    let arguments = Arguments::of(plan, host_sockets, is_warm)?;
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
        .arg(number);
    let mut child = bwrap.spawn().with_context(|| format!("cannot start {}", program.display()))?;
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
    init::main(plan, inheritance, Mounts::Built { is_capable }, launcher, sockets.into())
}

/// Checks that each mount is where it was meant to be, since bubblewrap goes by path, and adds
/// those that it cannot make.
pub(super) fn inspect(plan: &Plan, is_capable: bool) -> Result<Guards> {
    let root = Tree(open_folder("/".as_ref())?);
    let mut guards = Guards::new(Tree(root.0.try_clone()?))?;
    for (path, rule) in plan.view.entries() {
        let name = path.display();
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
