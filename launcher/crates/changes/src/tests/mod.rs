//! A project and its history in a scratch folder, with no sandbox.

mod caps;
mod round_trips;
mod trees;

use std::fs;
use std::path::PathBuf;

use blackwall_paths::ResolvedPath;
use blackwall_store::State;

use crate::{Change, History, Kind, Run, Scope, Transfer};

struct Bench {
    root: PathBuf,
    project: PathBuf,
    history: History,
}

impl Bench {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap().keep().canonicalize().unwrap();
        let project = root.join("project");
        fs::create_dir(&project).unwrap();
        let state = State::at(ResolvedPath::of(&root.join("state")));
        Self { history: History::open(&state, &project).unwrap(), root, project }
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.with_file_name("")).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Records what `work` does to the project.
    fn run(&mut self, work: impl FnOnce(&Self)) -> Run {
        let mut run = Run::new(Kind::Sandbox, "test".into());
        self.history.watch_tree(&mut run, &self.project, Scope::all(), &|_| ()).unwrap();
        let _lock = self.history.begin(&mut run).unwrap();
        work(self);
        self.history.close(&mut run, None, (None, None), &|_| ()).unwrap();
        run
    }

    fn changes(&self, run: &Run) -> Vec<Change> {
        self.history.changes(&run.parts[0]).unwrap()
    }

    fn check_undo(&mut self, changes: Vec<Change>) -> Transfer {
        let reversed = changes.into_iter().map(Change::reversed).collect();
        Transfer::check(&self.project, reversed, &mut self.history.objects).unwrap()
    }

    fn undo(&mut self, changes: Vec<Change>) -> Transfer {
        let mut transfer = self.check_undo(changes);
        transfer.carry_out(&mut self.history.objects);
        transfer
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = blackwall_paths::files::remove_all(&self.root);
    }
}
