//! Reading this machine's ceiling. No flag, variable or other file has a say in where it is.

mod implied;

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use blackwall_paths::files::read_text;
use blackwall_paths::{End, Host, ResolvedPath};
use blackwall_policy::{Ceiling, Policy, Reason, Rule, Setting};
pub use implied::{check_agent, keep_within, left_out_notes};

use super::Scope;
use crate::OWN_FOLDER;
use crate::facts::{Findings, GrantKind, SealKind};

pub const CEILING_FILE: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/Blackwall/ceiling.toml"
} else {
    "/etc/blackwall/ceiling.toml"
};

pub fn deployed_ceiling(host: &Host) -> Result<Option<Ceiling>> {
    let file = Path::new(CEILING_FILE);
    let folder = file.parent().unwrap_or(file);
    if folder.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound) {
        return Ok(None);
    }
    let path = ResolvedPath::of(file);
    if path.end == End::Missing && !path.dangles() {
        return Ok(None);
    }
    let read = || {
        ensure!(
            path.exists(),
            "cannot read {CEILING_FILE}: the way to it ends at {}",
            path.real.display()
        );
        let names = path.links.iter().map(|link| &link.at).chain([&path.real]);
        names.flat_map(|it| it.ancestors()).filter(|it| *it != "/").try_for_each(check_owner)?;
        let text = read_text(&path.real).with_context(|| format!("cannot read {CEILING_FILE}"))?;
        parse_ceiling(file, &text, host)
    };
    read().map(Some).context("nothing starts until an administrator has mended the ceiling")
}

/// A ceiling as it would count for this user, in this project.
pub fn parse_ceiling(name: &Path, text: &str, host: &Host) -> Result<Ceiling> {
    let mut ceiling = Ceiling::parse(name, text)?;
    // Otherwise `HOME=/` would make `~` cover every path.
    let home = other_home(host).filter(|it| it.starts_with(&host.home.real));
    ceiling.place(|path| {
        let path = match (path.strip_prefix("~"), &home) {
            (Ok(rest), Some(home)) => ResolvedPath::under(home, rest),
            _ => host.resolve(path),
        };
        let is_roots = |it: &Path| it.symlink_metadata().is_ok_and(|it| is_root(it.uid()));
        (path.end != End::Blocked && path.links.iter().all(|link| is_roots(&link.at)))
            .then_some(path.real)
    });
    Ok(ceiling)
}

/// The real path of the account's own home, if `HOME` names another.
fn other_home(host: &Host) -> Option<PathBuf> {
    Some(ResolvedPath::of(&host.account()?.home).real).filter(|it| *it != host.home.real)
}

/// The policy with the ceiling's denials for the account's own home too, if `HOME` names another.
pub fn with_both_homes(policy: &Policy, host: &Host) -> Option<Policy> {
    let (ceiling, mut both) = (policy.ceiling.as_ref()?, None);
    let home = other_home(host)?;
    for Rule { value, origin } in ceiling.always.rules.iter().filter(|it| it.value.tightens()) {
        let mut value: Setting = value.clone();
        let Some(path) = value.path_mut() else { continue };
        let Ok(rest) = path.strip_prefix("~") else { continue };
        *path = home.join(rest);
        both.get_or_insert_with(|| policy.clone()).add(Rule { value, origin: origin.clone() });
    }
    both
}

/// Root's sandbox could otherwise change the ceiling. The mark is for an agent's hook to look for.
pub fn seal_and_mark(scope: &Scope) -> Findings {
    let mut found = Findings::default();
    let Some(ceiling) = &scope.policy.ceiling else { return found };
    found.seal(scope.host.resolve(&ceiling.file), SealKind::Plain);
    if !scope.policy.is_for_mac() {
        let mark = ResolvedPath::as_it_stands(Path::new(OWN_FOLDER).join("ceiling"), End::Missing);
        found.grant(mark, GrantKind::Made(Vec::new()), Reason::Internal);
    }
    found
}

fn check_owner(path: &Path) -> Result<()> {
    let (found, name) = (path.symlink_metadata()?, path.display());
    ensure!(is_root(found.uid()), "{name} does not belong to root; `sudo chown root` mends that");
    // In a sticky folder, nobody else can replace what is root's.
    let is_open = found.mode() & 0o022 != 0 && !(found.is_dir() && found.mode() & 0o1000 != 0);
    if is_open && !found.is_symlink() {
        bail!("others than root can write {name}; `sudo chmod go-w` mends that");
    }
    // A Mac's access lists do not show in the mode.
    let is_mine = || rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok();
    ensure!(
        !found.is_file() || rustix::process::getuid().is_root() || !is_mine(),
        "you can write {name}, and only root may"
    );
    Ok(())
}

/// A user namespace may show root as another, who then owns the system's own folders.
fn is_root(uid: u32) -> bool {
    let top = || Path::new("/usr").symlink_metadata().map(|it| it.uid());
    uid == 0 || uid != rustix::process::getuid().as_raw() && top().is_ok_and(|it| it == uid)
}
