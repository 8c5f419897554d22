//! Noticing that git has lost a hidden file. The marks do not last through a command that builds the
//! index anew, and do not cover a file that the user adds during the run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use blackwall_messages::{say, some_of};
use blackwall_paths::walk;
use blackwall_plan::git::index::Index;

const BUDGET: usize = 10_000;

/// One repository's hidden paths, as they were at the launch.
pub struct Hidden {
    index: PathBuf,
    is_sha256: bool,
    work_tree: PathBuf,
    paths: BTreeSet<PathBuf>,
    /// Each tracked file, with whether it was stored as empty.
    tracked: BTreeMap<PathBuf, bool>,
    started: SystemTime,
}

impl Hidden {
    pub fn in_index(
        index: &Index,
        file: &Path,
        is_sha256: bool,
        work_tree: &Path,
        paths: &BTreeSet<PathBuf>,
    ) -> Self {
        Self {
            index: file.to_owned(),
            is_sha256,
            work_tree: work_tree.to_owned(),
            paths: paths.clone(),
            tracked: index.files_in(paths),
            started: SystemTime::now(),
        }
    }

    pub fn warn(&self) {
        let Ok(index) = Index::open(&self.index, self.is_sha256) else { return };
        let (now, new) = (index.files_in(&self.paths), self.new_beside_tracked());
        let expected: BTreeSet<_> = self.tracked.keys().chain(now.keys()).chain(&new).collect();
        let is_lost = |path: &&PathBuf| {
            self.tracked.get(*path) != Some(&true)
                && now.get(*path).is_none_or(|is_empty| *is_empty)
                && self.work_tree.join(path).symlink_metadata().is_ok_and(|it| it.len() > 0)
        };
        let lost: Vec<_> = expected.into_iter().filter(is_lost).collect();
        if !lost.is_empty() {
            say(format_args!(
                "git now lacks these hidden files, or has them as empty: {}; the files themselves are whole, so if a commit inside dropped one, `git add` it again",
                some_of(lost.iter().map(|it| it.display()))
            ));
        }
    }

    /// The files that the user has written during the run, in hidden folders of which git tracks a part.
    fn new_beside_tracked(&self) -> Vec<PathBuf> {
        let holds_tracked = |top: &PathBuf| {
            self.tracked.range::<PathBuf, _>(top..).next().is_some_and(|it| it.0.starts_with(top))
        };
        let mut found = Vec::new();
        for top in self.paths.iter().filter(|top| holds_tracked(top)) {
            walk(&self.work_tree.join(top), BUDGET, |folder, name, kind| {
                let path = folder.join(name);
                let is_new = path
                    .symlink_metadata()
                    .and_then(|it| it.modified())
                    .is_ok_and(|it| it >= self.started);
                let rest =
                    path.strip_prefix(&self.work_tree).ok().filter(|_| is_new && kind.is_file());
                found.extend(rest.map(Path::to_owned));
                true
            });
        }
        found
    }
}
