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

use super::{SavedPlace, Scope};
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
        // A deployment that was cut short must not lift every limit.
        ensure!(!text.trim().is_empty(), "{CEILING_FILE} is empty; to have no ceiling, remove it");
        Ok(placed(Ceiling::parse(file, &text)?, host, other_home(host).as_deref()))
    };
    read().map(Some).context("nothing starts until an administrator has mended the ceiling")
}

/// A draft of a ceiling, as it would count for this user, in this project.
pub fn parse_ceiling(name: &Path, text: &str, host: &Host) -> Result<Ceiling> {
    Ok(placed(Ceiling::parse(name, text)?, host, None))
}

/// `home` is what `~` stands for in what it grants and permits, if not `HOME`.
fn placed(mut ceiling: Ceiling, host: &Host, home: Option<&Path>) -> Ceiling {
    let grants = ceiling.always.rules.iter_mut().filter(|it| !takes_away(&it.value));
    for path in grants.filter_map(|it| it.value.path_mut()) {
        if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), home) {
            *path = home.join(rest);
        }
    }
    ceiling.place(|path| {
        let path = match (path.strip_prefix("~"), home) {
            (Ok(rest), Some(home)) => ResolvedPath::under(home, rest),
            _ => host.resolve(path),
        };
        let is_roots = |it: &Path| it.symlink_metadata().is_ok_and(|it| is_root(it.uid()));
        (path.end != End::Blocked && path.links.iter().all(|link| is_roots(&link.at)))
            .then_some(path.real)
    });
    ceiling
}

fn takes_away(setting: &Setting) -> bool {
    setting.tightens() || matches!(setting, Setting::Private(_))
}

/// The ceiling's denials of relative paths, for each folder of the repository that lies above the project.
pub fn denials_from_above(
    ceiling: &Ceiling,
    places: &[SavedPlace],
    host: &Host,
) -> Vec<Rule<Setting>> {
    let outermost = crate::git::outermost_work_tree(host);
    let around = host.folder.ancestors().take_while(|it| it.starts_with(outermost));
    let around = around.map(|it| SavedPlace { folder: it.to_owned(), here: it.to_owned() });
    let twins = places.iter().filter(|it| it.folder != it.here).cloned();
    let is_relative = |rule: &&Rule<Setting>| {
        rule.value.clone().path_mut().is_some_and(|it| it.is_relative() && !it.starts_with("~"))
    };
    let denials =
        || ceiling.always.rules.iter().filter(|it| it.value.tightens()).filter(is_relative);
    let places = around.skip(1).chain(twins);
    places.flat_map(|place| denials().flat_map(move |it| place.carry(it.clone()))).collect()
}

/// The real path of the account's own home, if `HOME` names another.
fn other_home(host: &Host) -> Option<PathBuf> {
    Some(ResolvedPath::of(&host.account()?.home).real).filter(|it| *it != host.home.real)
}

/// The policy with the ceiling's denials for the account's own home too, if `HOME` names another.
pub fn with_both_homes(policy: &Policy, host: &Host) -> Option<Policy> {
    let (ceiling, mut both) = (policy.ceiling.as_ref()?, None);
    let home = other_home(host)?;
    for Rule { value, origin } in ceiling.always.rules.iter().filter(|it| takes_away(&it.value)) {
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
