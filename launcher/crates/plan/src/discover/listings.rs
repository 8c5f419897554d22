//! The folders that may have to be shown name by name, and what they hold.
//!
//! Nothing can be mounted on an absent name in a folder that takes no placeholder. To keep that name
//! from appearing, the folder is frozen: the sandbox gets an empty one, with each present name mounted in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs;
use rustix::io::Errno;
use rustix::process::{getegid, getgroups};

use super::Scope;
use crate::facts::{AgentFacts, Denial, DenialKind, Findings, GrantKind, Listing, SealKind};

pub fn needed(
    scope: &Scope,
    found: &Findings,
    denials: &[Denial],
    unwritable: &BTreeSet<PathBuf>,
    agent: Option<&AgentFacts>,
) -> BTreeMap<PathBuf, Listing> {
    let grants = found.grants.iter().chain(agent.iter().flat_map(|agent| &agent.linked));
    let may_show = |kind: &GrantKind| {
        use GrantKind::{Implied, InRoot, Project, Read, System, Write};
        matches!(kind, System | InRoot { .. } | Project | Read | Write | Implied { .. })
    };
    let granted: BTreeSet<_> =
        grants.filter(|it| may_show(&it.kind)).map(|it| &*it.path.real).collect();
    let is_granted = |path: &&Path| path.ancestors().any(|above| granted.contains(above));
    let hidden = denials.iter().filter(|denial| denial.kind == DenialKind::Hide);

    let start_up = found.seals.iter().filter(|seal| seal.kind == SealKind::AbsentFile);
    let start_up =
        start_up.map(|seal| &*seal.path.real).filter(|it| scope.is_in_writable_grant(it));
    let absent = hidden.clone().filter(|denial| denial.is_absent || denial.ends_at_file);
    let absent = absent.map(|denial| &*denial.path.real).filter(is_granted).chain(start_up);
    let parents: BTreeSet<_> = absent.filter_map(Path::parent).collect();
    let mut folders: BTreeSet<_> = parents
        .iter()
        .filter_map(|it| nearest_folder(scope, it))
        .map(Path::to_owned)
        .chain(unwritable.iter().cloned())
        .collect();

    // An agent's shared folder is shown name by name down to each denied path in it.
    for (agent, shared) in
        agent.iter().flat_map(|it| it.shared.iter().map(move |shared| (it, shared)))
    {
        let Some(source) = &shared.source else { continue };
        let inside = agent.agent.profile.folder.usual(scope.host).join(&shared.name);
        let denied = hidden.clone().map(|denial| &denial.path.real);
        for rest in
            denied.filter_map(|it| it.strip_prefix(source).or(it.strip_prefix(&inside)).ok())
        {
            let on_the_way = rest
                .ancestors()
                .skip(1)
                .map(|above| source.iter().chain(above).collect::<PathBuf>());
            folders
                .extend(on_the_way.filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir())));
        }
    }
    // A folder that cannot be listed counts as empty, which closes all of it.
    folders
        .into_iter()
        .map(|folder| (folder.clone(), list(scope, &folder).unwrap_or_default()))
        .collect()
}

/// The folders in writable grants that lack a denied name, and in which this account can make none.
pub fn unwritable(scope: &Scope, denials: &[Denial], drafted: &[PathBuf]) -> BTreeSet<PathBuf> {
    // Seatbelt can deny an absent name.
    let absent = denials.iter().filter(|it| it.is_absent && !scope.policy.is_for_mac());
    let absent =
        absent.map(|denial| &*denial.path.real).filter(|it| scope.is_in_writable_grant(it));
    let parents: BTreeSet<_> = absent.filter_map(Path::parent).collect();
    let is_unwritable = |folder: &&Path| match fs::access(*folder, fs::Access::WRITE_OK) {
        Err(Errno::ROFS) => !drafted.iter().any(|top| folder.starts_with(top)),
        Err(_) => true,
        Ok(()) => scope.host.uid == 0 && folder.metadata().is_ok_and(|it| keeps_root_out(&it)),
    };
    let folders = parents.iter().filter_map(|it| nearest_folder(scope, it));
    folders.filter(is_unwritable).map(Path::to_owned).collect()
}

/// In a sandbox, root has no power over what another account owns.
fn keeps_root_out(folder: &Metadata) -> bool {
    let mut groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
    let may_write = if groups.any(|it| it.as_raw() == folder.gid()) { 0o020 } else { 0o002 };
    folder.uid() != 0 && folder.mode() & may_write == 0
}

fn nearest_folder<'a>(scope: &Scope, path: &'a Path) -> Option<&'a Path> {
    path.ancestors().find(|above| above.is_dir() && !scope.is_absent(above))
}

fn list(scope: &Scope, folder: &Path) -> io::Result<Listing> {
    let one = |entry: io::Result<std::fs::DirEntry>| {
        let entry = entry?;
        let target = entry.file_type()?.is_symlink().then(|| entry.path().read_link());
        Ok((entry.file_name(), target.transpose()?))
    };
    let mut listing = folder.read_dir()?.map(one).collect::<io::Result<Listing>>()?;
    listing.retain(|name, _| !scope.is_absent(&folder.join(name)));
    Ok(listing)
}
