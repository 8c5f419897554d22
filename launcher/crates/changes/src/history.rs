//! A project's runs, and the objects that they name. One process at a time has them open.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use blackwall_paths::Moment;
use blackwall_store::{State, make_folder};

use crate::held::Copies;
use crate::{Change, Objects, Part, Role, Run, format, git};

/// How long a killed run may have gone on after its last sign of life, where its end was not seen.
const UNSEEN: i64 = 2;

pub struct History {
    pub(crate) folder: PathBuf,
    pub(crate) project: PathBuf,
    pub objects: Objects,
    lock: File,
}

/// A file that is locked for as long as a run lasts. Its time says when the run was last alive.
pub struct RunLock(File);

impl History {
    /// Where a project's history, held copies and drafts are.
    pub fn folder_of(state: &State, project: &Path) -> PathBuf {
        state.project_folder(project).join("changes")
    }

    /// Whether a run is on record, or a sandbox's copies may hold changes that are not yet.
    pub fn has_runs(state: &State, project: &Path) -> bool {
        let folder = Self::folder_of(state, project);
        folder.join("runs").read_dir().is_ok_and(|mut it| it.next().is_some())
            || Copies::idle(&folder).iter().any(Copies::are_changed)
    }

    /// When a record was last written. `None` if there is none.
    pub fn last_used(state: &State, project: &Path) -> Option<SystemTime> {
        let records = Self::folder_of(state, project).join("runs").read_dir().ok()?.flatten();
        records.filter_map(|it| it.metadata().ok()?.modified().ok()).max()
    }

    /// Waits until no other process has it open.
    pub fn open(state: &State, project: &Path) -> Result<Self> {
        let folder = Self::folder_of(state, project);
        make_folder(&folder.join("runs"))?;
        let lock = File::open(&folder).and_then(|it| it.lock().map(|()| it));
        Ok(Self {
            lock: lock.with_context(|| format!("cannot lock {}", folder.display()))?,
            objects: Objects::at(folder.join("objects")),
            project: project.to_owned(),
            folder,
        })
    }

    /// Oldest first.
    pub(crate) fn ids(&self) -> Result<Vec<u32>> {
        let names = self.folder.join("runs").read_dir()?.flatten();
        let mut ids: Vec<_> =
            names.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// Oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        self.ids()?.into_iter().filter_map(|id| self.run(id).transpose()).collect()
    }

    pub fn run(&self, id: u32) -> Result<Option<Run>> {
        format::load(&self.record(id)).map_err(|error| {
            anyhow!("{error:#}; `blackwall clean --history` removes the record of runs")
        })
    }

    fn record(&self, id: u32) -> PathBuf {
        self.folder.join("runs").join(id.to_string())
    }

    fn lock_file(&self, id: u32) -> PathBuf {
        self.record(id).with_extension("lock")
    }

    pub fn next_id(&self) -> Result<u32> {
        Ok(self.ids()?.last().map_or(1, |last| last.saturating_add(1)))
    }

    /// A run with no id gets one.
    pub fn save(&mut self, run: &mut Run) -> Result<()> {
        if run.id == 0 {
            run.id = self.next_id()?;
        }
        self.objects
            .sync()
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        format::save(&self.record(run.id), run)?;
        if !run.is_running() {
            let _ = fs::remove_file(self.lock_file(run.id));
        }
        Ok(())
    }

    /// Records a run that is about to begin. Hold the lock until it has been closed.
    pub fn begin(&mut self, run: &mut Run) -> Result<RunLock> {
        run.id = self.next_id()?;
        let path = self.lock_file(run.id);
        let file = File::create(&path).and_then(|it| it.lock().map(|()| it));
        let lock = RunLock(file.with_context(|| format!("cannot write {}", path.display()))?);
        self.save(run).map(|()| lock)
    }

    pub fn forget(&self, id: u32) -> Result<()> {
        let _ = fs::remove_file(self.lock_file(id));
        Ok(fs::remove_file(self.record(id))?)
    }

    /// When a run that has not been closed was killed. `None` if it is alive.
    pub(crate) fn time_of_death(&self, run: &Run) -> Option<Moment> {
        let Ok(file) = File::open(self.lock_file(run.id)) else { return Some(run.started()) };
        let found = Some(&file).filter(|it| is_soon_free(it, 10))?.metadata().ok()?;
        let margin = if found.len() > 0 { 0 } else { UNSEEN };
        Some(Moment::at(found.mtime() + margin, found.mtime_nsec()))
    }

    /// With those of a draft that change nothing, and say what the draft started from.
    pub(crate) fn all_changes(&self, part: &Part) -> Result<Vec<Change>> {
        self.objects.record(part.changes)
    }

    /// Each folder comes before what it holds.
    pub fn changes(&self, part: &Part) -> Result<Vec<Change>> {
        Ok(self.all_changes(part)?.into_iter().filter(|it| it.from != it.to).collect())
    }

    pub fn part(&mut self, role: Role, top: &Path, changes: &[Change]) -> Result<Part> {
        let files = changes.iter().filter(|it| it.from != it.to && it.is_of_a_file());
        let is_git_directory = top != self.project && top.join("objects").is_dir();
        let (gits, others): (Vec<&Change>, Vec<_>) =
            files.partition(|it| is_git_directory || git::is_gits(&it.path));
        let changes = self.objects.put_record(&changes)?;
        Ok(Part {
            role,
            top: top.into(),
            changes,
            files: others.len(),
            touches_git: !gits.is_empty(),
        })
    }

    /// The part, once the changes that pass `test` wait no longer. A draft goes on from those that
    /// were applied, and forgets the others.
    pub fn settle(
        &mut self,
        part: &Part,
        were_applied: bool,
        test: impl Fn(&Change) -> bool,
    ) -> Result<Part> {
        let is_kept = were_applied && matches!(part.role, Role::Draft(_));
        let one = |change: Change| match test(&change) {
            false => Some(change),
            true => is_kept.then(|| Change::new(&change.path, change.to.clone(), change.to)),
        };
        let changes: Vec<_> = self.all_changes(part)?.into_iter().filter_map(one).collect();
        self.part(part.role.clone(), &part.top, &changes)
    }
}

/// Takes a lock. The last of a killed run's processes may keep it for a moment.
pub(crate) fn is_soon_free(lock: &File, tries: usize) -> bool {
    (0..tries).any(|_| lock.try_lock().inspect_err(|_| sleep(Duration::from_millis(3))).is_ok())
}

impl Drop for History {
    /// A child of this process may have the descriptor too.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl RunLock {
    /// Call it about once a second.
    pub fn show_life(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }

    /// For whoever sees the launcher die.
    pub fn note_death(&self) {
        let _ = (&self.0).write_all(b"killed\n");
        self.show_life();
    }
}
