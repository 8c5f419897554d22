//! Making the entries of a view agree with each other, once all are in.

use std::collections::BTreeSet;

use blackwall_policy::Reason;

use crate::facts::Facts;
use crate::{Access, OpenRepository, View};

/// Drops the entries that add nothing, and pins the folders that lead to the others.
pub fn settle(unsettled: &View, facts: &Facts, open: &[OpenRepository]) -> View {
    let git_directories: BTreeSet<_> =
        open.iter().flat_map(|it| [&*it.folder, &*it.common]).collect();
    let mut view = View::default();
    for (path, rule) in unsettled.entries() {
        let parent = path.parent().unwrap_or(path);
        let (on_host, in_writable) = (view.shows(parent), view.is_writable(parent));
        let access = match &rule.value {
            Access::Write if in_writable && git_directories.contains(path) => Access::Pinned,
            // A file that is a mount point cannot be saved by renaming, so none is made needlessly.
            Access::Write if in_writable && path != facts.project => continue,
            Access::Read if in_writable => Access::Sealed,
            Access::Sealed if !on_host => Access::Read,
            Access::Sealed if !in_writable => continue,
            Access::Pinned if !in_writable => continue,
            Access::Private { source, is_file, .. } => {
                Access::Private { source: source.clone(), is_file: *is_file, guarded: on_host }
            }
            access => access.clone(),
        };
        // Otherwise a folder could be renamed around the entry, and made anew without it.
        if in_writable {
            let loose = parent.ancestors().take_while(|above| view.at(above).is_none());
            for above in loose.collect::<Vec<_>>() {
                view.set(above, Access::Pinned, Reason::LeadsToProtected.into());
            }
        }
        view.set(path, access, rule.origin.clone());
    }
    view
}
