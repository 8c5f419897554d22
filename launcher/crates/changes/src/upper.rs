//! Reading a draft's changes from its overlay's upper layer.
//!
//! That layer holds no trace of what a file was before. So the project's stamps are listed as the run
//! starts. A path whose stamp has changed by the end was changed on both sides.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use blackwall_paths::{BUILD_FOLDERS, walk_until};
use rustix::fs::AtFlags;

use crate::folder::{Folder, TO_READ};
use crate::node::Stamp;
use crate::objects::sync_file_system;
use crate::scope::ANY_SIZE;
use crate::snapshot::{self, Options};
use crate::{
    Change, Draft, History, LIMITS, Node, RawPath, Role, Run, Scope, Skip, compare, format,
};

/// The run that it is for, and the stamp of each file in the project.
type Manifest = (u32, Vec<(RawPath, Stamp)>);

fn is_unlisted(name: &std::ffi::OsStr) -> bool {
    name == ".git" || BUILD_FOLDERS.iter().any(|it| name == *it)
}

impl Draft {
    /// Returns the work of listing the project's stamps, which can be done beside the run. If `stop`
    /// cuts it short, each file's own time of change has to do.
    pub fn listing(&self, project: &Path, run: u32) -> impl FnOnce(&AtomicBool) + Send + use<> {
        let (project, file) = (project.to_owned(), self.folder.join("manifest"));
        move |stop| {
            let mut stamps = Vec::new();
            let gives_up = || stop.load(Ordering::Relaxed);
            let walked =
                walk_until(&project, LIMITS.names, gives_up, |open, folder, name, kind| {
                    let goes_on = !is_unlisted(name);
                    if goes_on
                        && !kind.is_dir()
                        && let Ok(found) = rustix::fs::statat(open, name, AtFlags::SYMLINK_NOFOLLOW)
                    {
                        let path = folder.strip_prefix(&project).unwrap_or(folder).join(name);
                        stamps.push((RawPath(path), Stamp::of(&found)));
                    }
                    goes_on
                });
            if walked.complete {
                let _ = format::save_quickly(&file, &(run, stamps));
            }
        }
    }

    /// Adds the draft's changes to a run that has ended. Returns false if the draft holds nothing.
    pub(crate) fn add_changes(&self, history: &mut History, run: &mut Run) -> Result<bool> {
        let (upper, project, role) =
            (self.upper(0), history.project.clone(), Role::Draft(self.name.clone()));
        let options = Options { limits: ANY_SIZE, skips_repositories: true, ..Options::default() };
        let mut scope = Scope::all();
        scope.set(".git".as_ref(), false);
        let in_upper = Options { lower: Some(&project), ..options };
        let taken = snapshot::take(&upper, &scope, in_upper, &mut history.objects, &|_| ())?;
        let mut drafted = compare::entries(&history.objects, taken.id)?;
        drafted.retain(|_, entry| !matches!(entry.node, Node::Unsearched(_)));

        // A folder adds to the project's own, unless it is opaque. Anything else hides all that was there.
        let (mut beneath, mut hidden) = (Scope::default(), BTreeSet::new());
        for (path, entry) in &drafted {
            if !entry.node.is_folder() || is_opaque(&upper, path) {
                beneath.set(path, true);
                hidden.insert(RawPath::from(path));
            } else if !path.ancestors().any(|above| hidden.contains(above)) {
                // A rule below it has the folder itself looked at.
                beneath.set(&path.join(".git"), false);
            }
        }
        let on_host = snapshot::take(&project, &beneath, options, &mut history.objects, &|_| ())?;
        let mut on_host = compare::entries(&history.objects, on_host.id)?;
        on_host.retain(|_, entry| !matches!(entry.node, Node::Unsearched(_)));

        let runs = history.runs()?;
        let earlier = runs.iter().rev().flat_map(|it| &it.parts).find(|it| it.role == role);
        let earlier = earlier.map(|it| history.all_changes(it)).transpose()?.unwrap_or_default();
        let mut earlier: BTreeMap<_, _> =
            earlier.into_iter().map(|it| (it.path.0.clone(), it)).collect();
        let hidden_earlier = if earlier.is_empty() { BTreeSet::new() } else { self.hidden()? };
        let manifest = (!drafted.is_empty()).then(|| self.manifest(run.id)).flatten();
        let mut changes = Vec::new();
        for path in drafted.keys().chain(on_host.keys()).collect::<BTreeSet<&PathBuf>>() {
            let to = drafted.get(path).map(|it| it.node.clone());
            let to = to.filter(|it| !matches!(it.skip(), Some(Skip::Whiteout | Skip::Special)));
            let file = on_host.get(path).filter(|it| !it.node.is_folder()).map(|it| it.stamp);
            let listed = manifest.as_ref().filter(|_| !path.iter().any(is_unlisted));
            changes.push(match earlier.remove(path) {
                Some(change) => Change { to, ..change },
                // The user has added it where the draft cannot see.
                None if path.ancestors().any(|it| hidden_earlier.contains(it)) => {
                    Change::new(path, None, to)
                }
                None => Change {
                    is_contested: file.is_some_and(|it| it.is_after(run.started()))
                        || listed.is_some_and(|it| it.get(&**path).copied() != file),
                    ..Change::new(path, on_host.get(path).map(|it| it.node.clone()), to)
                },
            });
        }
        let is_named = self.name != run.id.to_string();
        let is_kept = changes.iter().any(|it| it.from != it.to)
            || self.has_commits()
            || self.unfetchable().is_some()
            || taken
                .skipped
                .iter()
                .any(|(path, why)| is_named || *why != Skip::Rebuilt || !is_cache(path));
        if is_kept {
            // The overlay has not waited for the disk.
            sync_file_system(&upper)?;
            run.note_skipped(&project, taken.skipped);
            run.parts.push(history.part(role, &project, &changes)?);
            self.set_hidden(&hidden)?;
        }
        Ok(is_kept)
    }

    fn manifest(&self, run: u32) -> Option<BTreeMap<RawPath, Stamp>> {
        let (own_run, stamps): Manifest = format::load(&self.folder.join("manifest")).ok()??;
        (own_run == run).then(|| stamps.into_iter().collect())
    }
}

/// Tools write these whenever they run. The other folders that are rebuilt may hold an edit.
fn is_cache(folder: &Path) -> bool {
    folder.file_name().is_some_and(|it| matches!(it.as_encoded_bytes(), [b'.' | b'_', ..]))
}

/// No process inside can set this attribute.
fn is_opaque(upper: &Path, path: &Path) -> bool {
    let mut value = [0; 1];
    let read = |folder| Ok(rustix::fs::fgetxattr(folder, "user.overlay.opaque", &mut value)?);
    Folder::at(upper, path, TO_READ).and_then(read).is_ok() && value == *b"y"
}
