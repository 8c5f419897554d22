//! The list of paths at which a launch may have left placeholders. It is locked while that runs.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{path_list, paths_in, placeholder};

/// Removes its placeholders, and then itself, when dropped.
pub struct Journal {
    contents: Vec<u8>,
    _file: NamedTempFile,
}

impl Journal {
    pub(super) fn open<'a>(
        folder: &Path,
        paths: impl Iterator<Item = &'a Path>,
    ) -> io::Result<Self> {
        let contents = path_list::encode(paths);
        // Until it is locked it is empty, and so no other launch takes it for abandoned.
        let mut file = tempfile::Builder::new().prefix("launch-").tempfile_in(folder)?;
        file.as_file().lock()?;
        file.write_all(&contents)?;
        Ok(Self { contents, _file: file })
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        release(&self.contents);
    }
}

/// Returns the placeholders that it removed, or with `pretend` those that it would try to.
pub(super) fn clear_abandoned(folder: &Path, pretend: bool) -> Vec<PathBuf> {
    let mut placeholders = Vec::new();
    for path in paths_in(folder) {
        let Ok(mut file) = File::open(&path) else { continue };
        let mut contents = Vec::new();
        if file.try_lock().is_err() || file.read_to_end(&mut contents).is_err() {
            continue;
        }
        let listed = path_list::decode(&contents).into_iter().flatten();
        placeholders.extend(listed.filter(|path| placeholder::stands_at(path)).map(Path::to_owned));
        if !pretend && release(&contents) {
            let _ = fs::remove_file(&path);
        }
    }
    placeholders.retain(|path| pretend || !path.exists());
    placeholders
}

/// Returns whether the journal has served its purpose. One of another format has not, and nor has
/// one with a placeholder still in use, perhaps by its own sandbox in the act of dying.
fn release(contents: &[u8]) -> bool {
    let Some(paths) = path_list::decode(contents) else { return false };
    // A folder is listed before what it holds. Most paths are the user's own files, or gone.
    let errors = paths.rev().filter_map(|path| placeholder::release(path).err());
    errors.filter(|error| error.kind() == io::ErrorKind::WouldBlock).count() == 0
}
