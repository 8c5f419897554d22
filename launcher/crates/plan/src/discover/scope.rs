//! What every part of discovery works from, and the careful ways in which it looks at a path.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::{
    End, Host, ResolvedPath, TrustedPath, Untrusted, check_implied_path, check_named_path,
};
use blackwall_policy::{DEFAULTS, Origin, Policy, System};
use blackwall_store::{Writes, placeholder};

use super::denials::Rules;
use crate::facts::{Findings, Grant, GrantKind};

pub struct Scope<'a> {
    pub host: &'a Host,
    pub policy: &'a Policy,
    pub writes: Writes,
    /// The real paths that `-w` names.
    pub named_writable: BTreeSet<PathBuf>,
    pub hidden: Rules,
    /// Where the project's private paths are kept.
    pub private_folder: PathBuf,
    placeholders: OnceCell<BTreeSet<PathBuf>>,
}

impl<'a> Scope<'a> {
    pub fn new(policy: &'a Policy, host: &'a Host) -> Result<Self> {
        let paths = policy.write.iter().map(|rule| host.resolve(&rule.value));
        let named_writable: BTreeSet<_> = paths
            .filter(|path| path.exists() || DEFAULTS.is_absent_seal(path))
            .map(|path| path.real)
            .collect();
        let writes = Writes::of(host).with_grants(named_writable.clone());
        let private_folder = writes.state().private_folder(&host.folder);
        let hidden = Rules::of(host, &policy.deny)?;
        Ok(Self {
            host,
            policy,
            writes,
            named_writable,
            hidden,
            private_folder,
            placeholders: OnceCell::new(),
        })
    }

    /// Whether nothing stands at a real path, or only what another launch will remove as it ends: a
    /// placeholder that nobody has filled.
    pub fn is_absent(&self, path: &Path) -> bool {
        let listed = || self.placeholders.get_or_init(|| self.writes.state().listed_placeholders());
        let is_unfilled = || match path.read_dir() {
            Ok(entries) => entries.flatten().all(|it| self.is_absent(&it.path())),
            Err(_) => placeholder::is_blank(path),
        };
        placeholder::has_own_mode(path) && listed().contains(path) && is_unfilled()
            || path.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound)
    }

    pub fn system(&self) -> &'static System {
        if self.policy.is_for_mac() { &DEFAULTS.macos } else { &DEFAULTS.linux }
    }

    pub fn runtime_folder(&self) -> PathBuf {
        format!("/run/user/{}", self.host.uid).into()
    }

    /// Whether a real path lies in the project, or in what `-w` names.
    pub fn is_in_writable_grant(&self, path: &Path) -> bool {
        path.starts_with(&self.host.folder)
            || path.ancestors().any(|above| self.named_writable.contains(above))
    }

    /// Whether a real path lies in what `-r` or `-w` names.
    pub fn is_granted_by_name(&self, path: &Path) -> bool {
        let mut rules = self.policy.read.iter().chain(&self.policy.write);
        rules.any(|rule| path.starts_with(self.host.resolve(&rule.value).real))
    }

    /// A grant of something that the user did not name, if it exists and is not the whole home.
    pub fn imply(&self, path: ResolvedPath, origin: impl Into<Origin>) -> Option<Grant> {
        let kind = GrantKind::Implied { planted: check_implied_path(&path, &self.writes).err() };
        let is_usable = path.exists() && !self.host.is_home_or_above(&path.real);
        is_usable.then(|| Grant { path, kind, origin: origin.into() })
    }

    /// Passes a variable in, if it is set.
    pub fn pass_variable(
        &self,
        name: impl AsRef<OsStr>,
        origin: impl Into<Origin>,
        found: &mut Findings,
    ) {
        if let Some((name, value)) = self.host.variables.get_key_value(name.as_ref()) {
            found.set_variable(name, value, origin);
        }
    }

    /// Resolves one of the user's own files, to be shown or copied inside. Returns `None` if the policy
    /// denies it, or if the path goes through a link that a sandbox could have planted.
    pub fn users_file(&self, path: &Path, found: &mut Findings) -> Option<ResolvedPath> {
        let resolved = self.host.resolve(path);
        if let Err(error) = check_implied_path(&resolved, &self.writes) {
            found.notes.push(format!("{} is left out: {error} with -r", path.display()));
            return None;
        }
        (resolved.end != End::Blocked && !self.hidden.cover(&resolved.real)).then_some(resolved)
    }

    /// Resolves a settings file of the user's that may name hosts, variables or paths. Returns `None`
    /// if there is none, if the policy denies it, or if a sandbox could have written it.
    pub fn users_settings(&self, path: &Path, found: &mut Findings) -> Option<TrustedPath> {
        let resolved = self.host.resolve(path);
        if resolved.end != End::File || self.hidden.cover(&resolved.real) {
            return None;
        }
        let real = resolved.real.clone();
        let note = |why: Untrusted| {
            format!(
                "{why}, so nothing that it names is allowed; read it, and `blackwall trust {}` lets it in",
                self.host.quoted(path)
            )
        };
        TrustedPath::new(&real, resolved, &self.writes)
            .map_err(|_| found.notes.push(note(Untrusted::File(real))))
            .ok()
    }
}

/// Finds a program on `PATH`. One that a sandbox could have written is passed over.
pub fn find_program(host: &Host, name: &str) -> Option<TrustedPath> {
    let writes = Writes::of(host).for_programs();
    let paths = host.search_path().map(|folder| ResolvedPath::of(&folder.join(name)));
    paths
        .filter(is_program)
        .find_map(|path| TrustedPath::new(&path.real.clone(), path, &writes).ok())
}

pub fn is_program(path: &ResolvedPath) -> bool {
    path.end == End::File && rustix::fs::access(&path.real, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Resolves a path that the user gives Blackwall itself to use, such as a report's.
pub fn resolve_named(host: &Host, path: &Path) -> Result<ResolvedPath, Untrusted> {
    let resolved = host.resolve(path);
    check_named_path(&resolved, &Writes::of(host)).map(|()| resolved)
}
