//! What launches have left in a folder that no journal knows of, since it was moved or copied during a run.

use std::path::{Path, PathBuf};

use blackwall_paths::{BUILD_FOLDERS, walk};
use blackwall_plan::git::Repository;
use blackwall_store::placeholder;

use crate::git::marks;

const BUDGET: usize = 200_000;

/// Removes each placeholder below `top` that no sandbox relies on. Returns what it has changed.
pub fn sweep(top: &Path, pretend: bool) -> Vec<PathBuf> {
    let (mut marked, mut gits) = (Vec::new(), Vec::new());
    walk(top, BUDGET, |folder, name, kind| {
        let path = folder.join(name);
        marked.extend(placeholder::has_own_mode(&path).then(|| path.clone()));
        gits.extend((name == ".git" && kind.is_dir()).then(|| folder.to_owned()));
        let holds_objects = folder.ends_with("objects") && name.len() == 2;
        !holds_objects && !BUILD_FOLDERS.iter().any(|it| name == *it)
    });
    // What a folder holds goes first.
    marked.reverse();
    let mut changed: Vec<_> = marked
        .iter()
        .filter(|it| is_idle(it) && (pretend || placeholder::release(it).is_ok()))
        .cloned()
        .collect();
    let is_in_use = marked.iter().any(|it| !changed.contains(it));
    for git in gits.iter().filter(|_| !is_in_use).filter_map(|it| Repository::at(it)) {
        changed.extend(marks::clear_index(&git.folder.real, pretend));
        changed.extend(unmarked_copies(&git, pretend));
    }
    changed
}

fn is_idle(path: &Path) -> bool {
    std::fs::File::open(path).is_ok_and(|it| it.try_lock().is_ok())
}

/// `cp -r` drops a file's mark. The lines in `info/exclude` then show that the copy was made during a run.
fn unmarked_copies(repository: &Repository, pretend: bool) -> Vec<PathBuf> {
    let git = &repository.folder.real;
    let list = git.join("info/exclude");
    let named = marks::clear_list(&list, pretend).unwrap_or_default();
    let files = named.iter().map(|it| repository.work_tree.join(it));
    // Git itself never writes one that names its own folder.
    let commondir = Some(git.join("commondir")).filter(|it| placeholder::is_blank(it));
    let beside = commondir
        .iter()
        .flat_map(|_| ["config.worktree", "objects/info/alternates"].map(|it| git.join(it)));
    let files = files.chain(beside).chain(commondir.clone());
    let is_left = |path: &PathBuf| {
        blackwall_paths::ResolvedPath::of(path).links.is_empty()
            && path.is_file()
            && placeholder::is_blank(path)
    };
    let mut changed: Vec<_> = files.filter(is_left).collect();
    changed.retain(|path| pretend || std::fs::remove_file(path).is_ok());
    changed.extend((!named.is_empty()).then_some(list));
    changed
}
