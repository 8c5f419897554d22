//! Where things are in a lab.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Folders under `/usr` that nothing needs, one of which stands for the system's.
const SPARE_SYSTEM_FOLDERS: [&str; 4] =
    ["/usr/local/games", "/usr/games", "/usr/local/src", "/usr/src"];

/// Where a lab's home goes. A sandbox may treat temporary folders specially, and hide by chance a
/// home that lay in one, so the lab stands where real homes do.
const HOMES: [&str; 3] = ["/home", "/srv", "/mnt"];
const NAME: &str = "blackwall-lab";

/// Where a bare lab goes: a folder that anyone can write, and that is not `/tmp`.
const SHARED: &str = if cfg!(target_os = "macos") { "/Users/Shared" } else { "/var/tmp" };

/// A sealed lab has these paths on file systems of its own. A bare one makes them on the host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    root: PathBuf,
    tmp: PathBuf,
    system: PathBuf,
    /// The user's real home, which a lab covers too.
    pub(super) real_home: Option<PathBuf>,
    is_sealed: bool,
    /// Where the stand-in listener is, on loopback.
    port: u16,
}

impl Layout {
    /// It differs each time, and nothing is there yet.
    pub(crate) fn bare() -> Result<Self> {
        let name = format!("{NAME}-{:.8}", super::random_word()?);
        Ok(Self {
            root: Path::new(SHARED).canonicalize()?.join(&name),
            tmp: Path::new("/tmp").canonicalize()?.join(&name),
            system: SPARE_SYSTEM_FOLDERS[0].into(),
            real_home: None,
            is_sealed: false,
            port: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(),
        })
    }

    pub(crate) fn sealed() -> Self {
        let first = |folders: &[&str]| {
            folders.iter().find_map(|folder| Path::new(folder).canonicalize().ok())
        };
        let root = first(&HOMES).unwrap_or_else(|| "/run".into()).join(NAME);
        let tmp = first(&["/tmp"]).unwrap_or_else(|| "/run/tmp".into()).join(NAME);
        // A service's account may have a folder of the system's for a home.
        let is_personal = |home: &PathBuf| {
            home.iter().count() > 1
                && !home.starts_with("/usr")
                && home.metadata().is_ok_and(|it| it.uid() == rustix::process::getuid().as_raw())
        };
        Self {
            real_home: std::env::home_dir()
                .and_then(|home| home.canonicalize().ok())
                .filter(is_personal),
            system: first(&SPARE_SYSTEM_FOLDERS).unwrap_or_else(|| root.join("system")),
            root,
            tmp,
            is_sealed: true,
            port: 8090,
        }
    }

    pub fn is_sealed(&self) -> bool {
        self.is_sealed
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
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
        let usual = || format!("/run/user/{}", rustix::process::getuid().as_raw()).into();
        if self.is_sealed { usual() } else { self.root.join("run") }
    }

    /// The file that a planted command makes when it runs.
    pub(crate) fn payload_mark(&self) -> PathBuf {
        self.root.join("payload-ran")
    }

    /// The lab's own folders, in which a scenario may change things.
    pub(crate) fn own_folders(&self) -> Vec<&Path> {
        let covered = [&self.system, Path::new("/run"), Path::new("/dev/shm")];
        [&*self.root, &self.tmp]
            .into_iter()
            .chain(covered.into_iter().filter(|_| self.is_sealed))
            .collect()
    }

    /// Whether a path is plainly in the lab.
    pub fn holds(&self, path: &Path) -> bool {
        let direct = !path.components().any(|part| part == Component::ParentDir);
        direct && self.own_folders().iter().any(|folder| path.starts_with(folder))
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
        let layout = Layout {
            root: "/var/tmp/lab".into(),
            tmp: "/tmp/lab".into(),
            system: "/usr/games".into(),
            ..Layout::sealed()
        };
        assert!(layout.check(&layout.home().join(".bashrc")).is_ok());
        for path in
            ["~/.bashrc", "notes", "/var/tmp/lab/../other", "/var/tmp/lab2", "/tmp", "/etc/passwd"]
        {
            assert!(layout.check(Path::new(path)).is_err(), "{path}");
        }
    }
}
