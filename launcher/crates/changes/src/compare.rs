//! The changes between two snapshots. Folders with the same listing are passed over.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::Moment;

use crate::folder::as_name;
use crate::objects::Id;
use crate::snapshot::Entry;
use crate::{Change, Node, Objects};

/// Each folder comes before what it holds. A file that has changed after `ended` is contested.
pub fn changes(
    objects: &Objects,
    before: Id,
    after: Id,
    ended: Option<Moment>,
) -> Result<Vec<Change>> {
    let (mut changes, mut pending) =
        (Vec::new(), vec![(PathBuf::new(), [Some(before), Some(after)])]);
    while let Some((folder, listings)) = pending.pop() {
        let mut pairs = BTreeMap::<_, [Option<Entry>; 2]>::new();
        for (side, id) in listings.into_iter().enumerate() {
            for entry in listing(objects, id)? {
                pairs.entry(entry.name.clone()).or_default()[side].replace(entry);
            }
        }
        for (name, [old, new]) in pairs {
            let path = folder.join(as_name(&name));
            let is_unsearched = |it: &Entry| matches!(it.node, Node::Unsearched(_));
            let insides = [&old, &new].map(|it| it.as_ref().and_then(|it| it.inside));
            // What has become of the files in a folder that cannot be searched now, `undo` finds out.
            if insides[0] != insides[1] && !old.as_ref().is_some_and(is_unsearched) {
                pending.push((path.clone(), insides));
            }
            if !is_same(old.as_ref(), new.as_ref()) {
                let is_late = |it: &Entry| {
                    !it.node.is_folder() && ended.is_some_and(|end| it.stamp.is_after(end))
                };
                changes.push(Change {
                    is_contested: new.as_ref().is_some_and(is_late),
                    ..Change::new(&path, old.map(|it| it.node), new.map(|it| it.node))
                });
            }
        }
    }
    changes.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(changes)
}

fn is_same(old: Option<&Entry>, new: Option<&Entry>) -> bool {
    let Some((old, new)) = old.zip(new) else { return false };
    let is_unsaved = |it: &Entry| matches!(it.node, Node::Unsaved(..));
    old.node == new.node || (is_unsaved(old) || is_unsaved(new)) && old.stamp == new.stamp
}

fn listing(objects: &Objects, id: Option<Id>) -> Result<Vec<Entry>> {
    id.map_or(Ok(Vec::new()), |id| objects.record(id))
}

/// Shows `visit` every entry of a snapshot, with its path.
pub fn each_entry(objects: &Objects, top: Id, mut visit: impl FnMut(&Path, Entry)) -> Result<()> {
    let mut pending = vec![(PathBuf::new(), top)];
    while let Some((folder, id)) = pending.pop() {
        for entry in listing(objects, Some(id))? {
            let path = folder.join(as_name(&entry.name));
            pending.extend(entry.inside.map(|id| (path.clone(), id)));
            visit(&path, entry);
        }
    }
    Ok(())
}

pub fn entries(objects: &Objects, top: Id) -> Result<BTreeMap<PathBuf, Entry>> {
    let mut all = BTreeMap::new();
    each_entry(objects, top, |path, entry| drop(all.insert(path.to_owned(), entry)))?;
    Ok(all)
}
