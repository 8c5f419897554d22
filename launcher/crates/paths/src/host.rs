//! The circumstances of a launch: who starts it, where, and with what environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::ResolvedPath;

pub struct Host {
    pub variables: BTreeMap<OsString, OsString>,
    /// The current folder's real path.
    pub folder: PathBuf,
    pub home: ResolvedPath,
    pub uid: u32,
}

/// A user, as the system's own list has them. No variable changes it.
pub struct Account {
    pub name: String,
    pub home: PathBuf,
}

impl Host {
    pub fn current() -> Result<Self> {
        let folder = std::env::current_dir()
            .context("cannot find the current folder; change to one that exists")?;
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let home = home.context("cannot find your home; set HOME to an absolute path")?;
        Ok(Self::new(std::env::vars_os().collect(), folder, &home))
    }

    pub fn new(variables: BTreeMap<OsString, OsString>, folder: PathBuf, home: &Path) -> Self {
        let home = ResolvedPath::of(home);
        let uid = rustix::process::getuid().as_raw();
        Self { variables, folder, home, uid }
    }

    pub fn account(&self) -> Option<Account> {
        use uzers::os::unix::UserExt;
        let user = uzers::get_user_by_uid(self.uid)?;
        Some(Account { name: user.name().display().to_string(), home: user.home_dir().to_owned() })
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    /// The absolute path that a variable holds.
    pub fn path_in(&self, name: &str) -> Option<PathBuf> {
        named_path(&self.variables, name)
    }

    pub fn config_folder(&self) -> PathBuf {
        self.path_in("XDG_CONFIG_HOME").unwrap_or_else(|| self.home.real.join(".config"))
    }

    /// The absolute folders on `PATH`.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.variable("PATH").unwrap_or_default())
            .filter(|folder| folder.is_absolute())
    }

    /// Whether a path lies on a Windows drive, as WSL mounts them and adds them to `PATH`.
    pub fn is_on_windows(&self, path: &Path) -> bool {
        let is_drive = |folder: &Path| {
            folder.file_name().is_some_and(|name| name.len() == 1)
                && folder.parent().is_some_and(|above| above == "/" || above.ends_with("mnt"))
        };
        path.ancestors().any(is_drive) && self.is_wsl()
    }

    pub fn is_wsl(&self) -> bool {
        ["WSL_DISTRO_NAME", "WSL_INTEROP"].iter().any(|name| self.variable(name).is_some())
            || ["/mnt/wsl", "/run/WSL"].iter().any(|folder| Path::new(folder).exists())
    }

    /// The kind of system, as far as advice depends on it.
    pub fn system(&self) -> &'static str {
        if cfg!(target_os = "macos") {
            return "macos";
        }
        if ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists()) {
            return "docker";
        }
        let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        let ids = release
            .lines()
            .filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
        let known = |id: &str| {
            ["ubuntu", "debian", "fedora", "arch", "nixos"].into_iter().find(|it| *it == id)
        };
        ids.flat_map(|ids| ids.trim_matches(['"', '\'']).split(' '))
            .find_map(known)
            .unwrap_or("linux")
    }

    /// Follows a path as a user writes it: absolute, from `~`, or from the current folder.
    pub fn resolve(&self, path: &Path) -> ResolvedPath {
        self.resolve_from(&self.folder, path)
    }

    /// Like [`Self::resolve`], from the real folder `base`.
    pub fn resolve_from(&self, base: &Path, path: &Path) -> ResolvedPath {
        match path.strip_prefix("~").or_else(|_| path.strip_prefix(&self.home.real)) {
            Ok(rest) => ResolvedPath::under(&self.home.real, rest),
            Err(_) => ResolvedPath::under(base, path),
        }
    }

    pub fn is_in_project(&self, path: &Path) -> bool {
        path.starts_with(&self.folder) && !self.is_home_or_above(&self.folder)
    }

    /// A real path as the user would write it.
    pub fn short(&self, path: &Path) -> String {
        match (path.strip_prefix(&self.folder), path.strip_prefix(&self.home.real)) {
            (Ok(rest), _) if rest != "" && self.is_in_project(path) => rest.display().to_string(),
            (_, Ok(rest)) => Path::new("~").join(rest).components().as_path().display().to_string(),
            _ => path.display().to_string(),
        }
    }

    /// The same, as a word for a shell.
    pub fn quoted(&self, path: &Path) -> String {
        let short = self.short(path);
        if short == "~" {
            return short;
        }
        let (home, rest) = short.strip_prefix("~/").map_or(("", &*short), |rest| ("~/", rest));
        format!("{home}{}", shlex::try_quote(rest).unwrap_or_default())
    }

    /// What stands for a real path in a lab that has this home, and this project in this parent.
    pub fn counterparts(&self, path: &Path, [home, parent, project]: [&Path; 3]) -> Vec<PathBuf> {
        if let Some(rest) =
            path.strip_prefix(&self.folder).ok().filter(|_| self.is_in_project(path))
        {
            return vec![project.join(rest)];
        }
        let mut paths = match path.strip_prefix(&self.home.real) {
            Ok(rest) => vec![home.join(rest)],
            Err(_) if path != "/" && self.is_home_or_above(path) => vec![home.to_owned()],
            Err(_) => vec![path.to_owned()],
        };
        paths.extend(self.folder.starts_with(path).then(|| parent.to_owned()));
        paths
    }

    /// Whether granting `folder` would give the whole home away.
    pub fn is_home_or_above(&self, folder: &Path) -> bool {
        self.home.real.starts_with(folder)
    }
}

fn named_path(variables: &BTreeMap<OsString, OsString>, name: &str) -> Option<PathBuf> {
    variables.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The system, its release and the kind of processor.
pub fn kernel() -> String {
    let uname = rustix::system::uname();
    [uname.sysname(), uname.release(), uname.machine()].map(|part| part.to_string_lossy()).join(" ")
}
