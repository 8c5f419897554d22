//! The folders that are made for one run, and removed at its end.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use blackwall_paths::files::remove_all;

/// It moves the temporary folder and the cache that a Mac gives each user into a subfolder of that name.
pub const SUFFIX_VARIABLE: &str = "DIRHELPER_USER_DIR_SUFFIX";

/// In the run's own folder: what the command has for a home.
pub const HOME: &str = "home";
const PREFIX: &str = "blackwall-";

pub struct Folders {
    /// It holds the profile, the home and `$TMPDIR`.
    pub own: PathBuf,
    /// Those subfolders, which have the same name. `mktemp`, the compilers and Apple's libraries use them.
    pub users: Vec<PathBuf>,
}

impl Folders {
    pub fn make() -> io::Result<Self> {
        // A socket's path must be short, so this is not in the user's own temporary folder.
        let own = tempfile::Builder::new().prefix(PREFIX).tempdir_in(real_tmp()?)?.keep();
        let places =
            users_temporary_folder().into_iter().flat_map(|it| [it.with_file_name("C"), it]);
        let mut users: Vec<_> =
            places.map(|it| it.join(own.file_name().unwrap_or_default())).collect();
        // Without one, only the programs that ignore `$TMPDIR` fail.
        users.retain(|it| std::fs::DirBuilder::new().mode(0o700).create(it).is_ok());
        Ok(Self { own, users })
    }

    pub fn remove(&self) {
        self.users.iter().chain([&self.own]).for_each(|it| drop(remove_all(it)));
    }
}

pub fn real_tmp() -> io::Result<PathBuf> {
    Path::new("/tmp").canonicalize()
}

/// The rest of a path in `/tmp` that lies in the own folder of any run.
pub fn in_own_folder(in_tmp: &Path) -> Option<&Path> {
    let mut names = in_tmp.iter();
    names.next()?.to_str()?.starts_with(PREFIX).then_some(names.as_path())
}

fn users_temporary_folder() -> Option<PathBuf> {
    let mut getconf = Command::new("/usr/bin/getconf");
    let printed =
        getconf.arg("DARWIN_USER_TEMP_DIR").env_clear().stdin(Stdio::null()).output().ok()?.stdout;
    Path::new(str::from_utf8(&printed).ok()?.trim_end()).canonicalize().ok()
}
