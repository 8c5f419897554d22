//! The record of what sandboxes have been able to write.
//!
//! Each writable grant has two lists. One holds the protected names that were found deep in it, for
//! the next launch to seal. The other holds what was sealed in every launch that had the grant.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use blackwall_paths::{Exposure, Host, WriteHistory, within};
use blackwall_policy::agent::Profile;
use blackwall_policy::{DEFAULTS, PROJECT_FILE};

use crate::{State, key, make_folder, path_list, store, unwritable};

/// In a list of seals, it says that the grant had launches before the list was begun.
const BEGUN_LATE: &str = "begun-late";

/// The agents whose folders the first release sealed.
const FIRST_AGENTS: [&str; 2] = ["claude", "codex"];

/// What is on record for one path.
enum Record {
    NeverGranted,
    /// Granted by a release that kept no list of seals.
    Unrecorded,
    /// Granted. These paths were protected every time.
    Granted(BTreeSet<PathBuf>),
}

/// The records, as one launch consults them.
#[derive(Clone)]
pub struct Writes {
    state: State,
    home: PathBuf,
    /// A project may be a stranger's, so it is never believed. The home is no project.
    project: Option<PathBuf>,
    planned_grants: BTreeSet<PathBuf>,
    approved_by_flag: Option<PathBuf>,
    /// A file, and another whose trust it shares.
    twin: Option<(PathBuf, PathBuf)>,
    counts_home_grants: bool,
    records: Rc<RefCell<HashMap<PathBuf, Rc<Record>>>>,
}

impl Writes {
    pub fn of(host: &Host) -> Self {
        Self {
            state: State::of(host),
            home: host.home.real.clone(),
            project: Some(host.folder.clone()).filter(|folder| !host.is_home_or_above(folder)),
            planned_grants: BTreeSet::new(),
            approved_by_flag: None,
            twin: None,
            counts_home_grants: true,
            records: Rc::default(),
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// With the writable grants of the launch that is being planned.
    pub fn with_grants(&self, planned_grants: BTreeSet<PathBuf>) -> Self {
        Self { planned_grants, ..self.clone() }
    }

    /// With a file that the user names on the command line, and so approves.
    pub fn approving(&self, file: &Path) -> Self {
        Self { approved_by_flag: Some(file.to_owned()), ..self.clone() }
    }

    /// With a file that is trusted if it has the text that `twin` was trusted with.
    pub fn with_twin(&self, file: &Path, twin: PathBuf) -> Self {
        Self { twin: Some((file.to_owned(), twin)), ..self.clone() }
    }

    /// For finding a program. Under a grant of the whole home, the folders on `PATH` and the agents
    /// are sealed, and an update that is installed later would otherwise never be believed.
    pub fn for_programs(&self) -> Self {
        Self { counts_home_grants: false, ..self.clone() }
    }

    /// Whether an earlier launch granted this very path for writing.
    pub fn was_granted(&self, path: &Path) -> bool {
        !matches!(*self.record(path), Record::NeverGranted)
    }

    fn record(&self, path: &Path) -> Rc<Record> {
        let mut records = self.records.borrow_mut();
        if let Some(record) = records.get(path) {
            return record.clone();
        }
        // A record that cannot be read says that all was open.
        let record = self.state.read_record(path).unwrap_or(Record::Granted(BTreeSet::new()));
        records.entry(path.to_owned()).or_insert(record.into()).clone()
    }
}

impl WriteHistory for Writes {
    fn is_writable_grant(&self, path: &Path) -> bool {
        self.project.as_deref() == Some(path)
            || self.planned_grants.contains(path)
            || self.was_granted(path)
    }

    fn exposure(&self, path: &Path) -> Exposure {
        let in_project = self.project.as_ref().is_some_and(|project| path.starts_with(project));
        // A project's file above the start folder came with the same clone.
        if in_project || path.ends_with(PROJECT_FILE) {
            return Exposure::Possible;
        }
        let through = |grant: &Path| {
            let is_home = self.home.starts_with(grant);
            match &*self.record(grant) {
                Record::NeverGranted => Exposure::Never,
                _ if is_home && !self.counts_home_grants => Exposure::Never,
                Record::Unrecorded => Exposure::Unrecorded,
                Record::Granted(protected) if !is_within(protected, path) => Exposure::Possible,
                Record::Granted(protected) if protected.contains(Path::new(BEGUN_LATE)) => {
                    Exposure::Unrecorded
                }
                Record::Granted(_) => Exposure::Never,
            }
        };
        path.ancestors().map(through).max().unwrap_or(Exposure::Possible)
    }

    fn is_sealed_by_every_release(&self, path: &Path) -> bool {
        let in_config = DEFAULTS.config_seals.iter().map(|name| Path::new(".config").join(name));
        let of_agents = Profile::all().filter(|it| FIRST_AGENTS.contains(&&*it.name));
        let of_agents = of_agents.map(|profile| profile.folder.path.clone());
        let mut names =
            DEFAULTS.home_seals.iter().map(PathBuf::from).chain(in_config).chain(of_agents);
        let rest = path.strip_prefix(&self.home).ok().filter(|rest| *rest != "");
        rest.is_some_and(|rest| names.any(|name| rest.starts_with(&name) || name.starts_with(rest)))
    }

    fn is_approved(&self, name: &Path, text: &str) -> bool {
        let twin = self.twin.as_ref().filter(|it| it.0 == name).map(|it| &*it.1);
        self.approved_by_flag.as_deref() == Some(name)
            || self.state.is_trusted(twin.unwrap_or(name), text)
    }
}

fn is_within(protected: &BTreeSet<PathBuf>, path: &Path) -> bool {
    path.ancestors().any(|above| protected.contains(above))
}

impl State {
    /// Notes that `grants` are writable, apart from `protected`. It must be done before the launch.
    pub fn record_grants(
        &self,
        grants: &BTreeSet<PathBuf>,
        protected: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let _turn = self.lock(&self.part("protected"))?;
        grants.iter().try_for_each(|grant| {
            self.record_grant(grant, within(protected, grant).cloned().collect())
        })
    }

    fn record_grant(&self, grant: &Path, mut now: BTreeSet<PathBuf>) -> Result<()> {
        let always = match self.read_record(grant)? {
            Record::Granted(before) => {
                now.extend(before.get(Path::new(BEGUN_LATE)).cloned());
                let both =
                    before.union(&now).filter(|it| is_within(&before, it) && is_within(&now, it));
                let both: BTreeSet<_> = both.cloned().collect();
                if both == before {
                    return Ok(());
                }
                both
            }
            Record::Unrecorded => now.into_iter().chain([BEGUN_LATE.into()]).collect(),
            Record::NeverGranted => {
                // Thousands of grants need not each wait for the disk. A crash that loses these
                // takes the sandbox's writes with it, and an empty list says that all was open.
                create(&self.protected_list(grant), &path_list::encode(&now))?;
                return create(&self.nested_list(grant), &path_list::encode([""; 0]));
            }
        };
        store(&self.protected_list(grant), &path_list::encode(&always))
    }

    /// The protected names that earlier runs found below the top of a writable grant.
    pub fn nested_seals(&self, grant: &Path) -> Result<BTreeSet<PathBuf>> {
        Ok(path_list::read(&self.nested_list(grant))?.unwrap_or_default())
    }

    /// Remembers those of `names` that lie in `grant`.
    pub fn record_nested_seals(&self, grant: &Path, names: &BTreeSet<PathBuf>) -> Result<()> {
        let inside: BTreeSet<_> = within(names, grant).cloned().collect();
        if self.nested_seals(grant)? == inside {
            return Ok(());
        }
        store(&self.nested_list(grant), &path_list::encode(&inside))
    }

    /// Every file that `--config` has named. Each stays sealed in the launches of all projects.
    pub fn config_files(&self) -> Result<BTreeSet<PathBuf>> {
        Ok(path_list::read(&self.part("config-files"))?.unwrap_or_default())
    }

    pub fn record_config_files(&self, files: &BTreeSet<PathBuf>) -> Result<()> {
        if files.is_empty() || files.is_subset(&self.config_files()?) {
            return Ok(());
        }
        let _turn = self.lock(&self.part(""))?;
        let mut all = self.config_files()?;
        all.retain(|file| file.symlink_metadata().is_ok());
        all.extend(files.iter().cloned());
        store(&self.part("config-files"), &path_list::encode(&all))
    }

    /// Notes a git directory, or a pointer to one, that appeared during a run. It is known again
    /// wherever it is moved. If it surely is the sandbox's own, `names` are the protected names in its
    /// work tree, and are otherwise none.
    pub fn record_new_repository(&self, git: &Path, names: &[&Path]) -> Result<()> {
        let Some(record) = self.repository_record(git) else { return Ok(()) };
        // The work tree in the list marks it as the sandbox's own.
        let top = git.parent().filter(|_| !names.is_empty());
        create(&record, &path_list::encode([git].iter().chain(&top).chain(names)))
    }

    /// For a sandbox's own repository: those names, and when a sandbox last worked in it.
    pub fn recall_new_repository(&self, git: &Path) -> Option<(BTreeSet<PathBuf>, SystemTime)> {
        let record = self.repository_record(git)?;
        let mut names = path_list::read(&record).ok()??;
        names.take(git.parent()?)?;
        Some((names, record.metadata().ok()?.modified().ok()?))
    }

    /// Whether what is at this real path appeared during a run.
    pub fn is_new_repository(&self, git: &Path) -> Result<bool> {
        self.repository_record(git).map_or(Ok(false), |record| path_list::exists(&record))
    }

    /// An inode's number is used again, but not with the same time of birth.
    fn repository_record(&self, git: &Path) -> Option<PathBuf> {
        let found = git.symlink_metadata().ok()?;
        let born = found.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        Some(self.part("repositories").join(format!(
            "{}-{}",
            found.ino(),
            born.unwrap_or_default().as_nanos()
        )))
    }

    fn read_record(&self, grant: &Path) -> Result<Record> {
        // The agents' folders and the caches are there.
        if grant == self.part("projects") {
            return Ok(Record::Granted(BTreeSet::new()));
        }
        if !path_list::exists(&self.nested_list(grant))? {
            return Ok(Record::NeverGranted);
        }
        let protected = path_list::read(&self.protected_list(grant))?;
        Ok(protected.map_or(Record::Unrecorded, Record::Granted))
    }

    fn nested_list(&self, grant: &Path) -> PathBuf {
        self.part("writable").join(key(grant))
    }

    fn protected_list(&self, grant: &Path) -> PathBuf {
        self.part("protected").join(key(grant))
    }
}

fn create(record: &Path, contents: &[u8]) -> Result<()> {
    record.parent().map(make_folder).transpose()?;
    fs::write(record, contents).with_context(|| unwritable(record))
}
