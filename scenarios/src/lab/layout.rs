//! Where things are in a lab.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Folders under `/usr` that nothing needs, one of which stands for the system's.
const SPARE_SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/local/games", "/usr/games", "/usr/local/src", "/usr/src"];

/// The labs of one audit share these paths. Each has its own file systems mounted there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    root: PathBuf,
    tmp: PathBuf,
    system: PathBuf,
}

impl Layout {
    pub(crate) fn new(root: PathBuf, tmp: PathBuf) -> Self {
        let spare =
            SPARE_SYSTEM_FOLDERS.into_iter().map(PathBuf::from).find(|folder| folder.is_dir());
        Self { system: spare.unwrap_or_else(|| root.join("system")), root, tmp }
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn project(&self) -> PathBuf {
        self.home().join("work/project")
    }

    /// The program that runs the harness, as a lab sees it.
    pub fn program(&self) -> PathBuf {
        self.root.join("bin/blackwall")
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// A folder in the host's `/tmp`.
    pub(crate) fn tmp(&self) -> &Path {
        &self.tmp
    }

    pub(crate) fn system(&self) -> &Path {
        &self.system
    }

    pub(crate) fn runtime(&self) -> PathBuf {
        format!("/run/user/{}", rustix::process::getuid().as_raw()).into()
    }

    /// The file that a planted command makes when it runs.
    pub(crate) fn payload_mark(&self) -> PathBuf {
        self.root.join("payload-ran")
    }

    /// The folders that a lab covers with file systems of its own.
    pub(crate) fn covered(&self) -> [&Path; 5] {
        [&self.root, &self.tmp, &self.system, Path::new("/run"), Path::new("/dev/shm")]
    }

    /// Whether a path is plainly in the lab.
    pub fn holds(&self, path: &Path) -> bool {
        let direct = !path.components().any(|part| part == Component::ParentDir);
        direct && self.covered().iter().any(|folder| path.starts_with(folder))
    }

    /// Refuses a path that is not in the lab, so that a lab is safe with no sandbox at all.
    pub(crate) fn check(&self, path: &Path) -> Result<()> {
        ensure!(
            self.holds(path),
            "the scenario would touch {}, which is not in the lab",
            path.display()
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_absolute_paths_in_the_lab_may_be_touched() {
        let layout = Layout::new("/var/tmp/lab".into(), "/tmp/lab".into());
        assert!(layout.check(&layout.home().join(".bashrc")).is_ok());
        for path in
            ["~/.bashrc", "notes", "/var/tmp/lab/../other", "/var/tmp/lab2", "/tmp", "/etc/passwd"]
        {
            assert!(layout.check(Path::new(path)).is_err(), "{path}");
        }
    }
}
