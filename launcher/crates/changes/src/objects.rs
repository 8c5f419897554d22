//! The contents of files, each kept once under its SHA-256.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::format;

/// A larger file is copied by the kernel, which shares its blocks where the file system has reflinks.
const READ_AT_ONCE: u64 = 16 << 10;
/// For more new objects than this, one sync of the whole file system is quicker than one for each.
const FEW: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(#[serde(with = "serde_bytes")] [u8; 32]);

/// Only the holder of the history's lock has one.
pub struct Objects {
    folder: PathBuf,
    unsynced: Vec<Id>,
    /// How many bytes this process has added.
    pub(crate) added: u64,
}

impl Id {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    fn of_file(mut file: &File) -> io::Result<Self> {
        let (mut hash, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
        file.rewind()?;
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(Self(hash.finalize().into())),
                length => hash.update(&buffer[..length]),
            }
        }
    }

    pub(crate) fn to_hex(self) -> String {
        hex::encode(self.0)
    }
}

impl Objects {
    pub(crate) fn at(folder: PathBuf) -> Self {
        Self { folder, unsynced: Vec::new(), added: 0 }
    }

    pub(crate) fn path(&self, id: Id) -> PathBuf {
        let name = id.to_hex();
        self.folder.join(&name[..2]).join(&name[2..])
    }

    pub fn size(&self, id: Id) -> Option<u64> {
        self.path(id).metadata().ok().map(|it| it.len())
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) -> io::Result<Id> {
        let id = Id::of(bytes);
        // A crash may have left one short.
        if self.size(id) == Some(bytes.len() as u64) {
            return Ok(id);
        }
        self.add(|mut copy| copy.write_all(bytes).map(|()| (id, bytes.len() as u64)))
    }

    /// Keeps a file that had this size a moment ago. What it has grown by since is left out.
    pub(crate) fn put_file(&mut self, mut file: &File, size: u64) -> io::Result<Id> {
        if size <= READ_AT_ONCE {
            let mut bytes = Vec::with_capacity(size as usize);
            file.take(size).read_to_end(&mut bytes)?;
            return self.put(&bytes);
        }
        let id = Id::of_file(file)?;
        if self.size(id) == Some(size) {
            return Ok(id);
        }
        file.rewind()?;
        self.add(|mut copy| {
            let length = io::copy(&mut file.take(size), &mut copy)?;
            // The file may have changed in between.
            Ok((Id::of_file(copy)?, length))
        })
    }

    fn add(&mut self, fill: impl FnOnce(&File) -> io::Result<(Id, u64)>) -> io::Result<Id> {
        let unsaved = self.folder.join("unsaved");
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        let copy = in_folder(&unsaved, || options.open(&unsaved))?;
        let named = fill(&copy).and_then(|(id, length)| {
            let path = self.path(id);
            in_folder(&path, || fs::rename(&unsaved, &path)).map(|()| (id, length))
        });
        let (id, length) = named.inspect_err(|_| drop(fs::remove_file(&unsaved)))?;
        self.unsynced.push(id);
        self.added += length;
        Ok(id)
    }

    /// Call it before a record names the new objects.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        let unsynced = std::mem::take(&mut self.unsynced);
        if unsynced.len() > FEW {
            return sync_file_system(&self.folder);
        }
        unsynced.into_iter().try_for_each(|id| File::open(self.path(id))?.sync_data())
    }

    /// Opens an object, once its content is seen to be what its name says.
    pub fn open(&self, id: Id) -> Result<File> {
        let path = self.path(id);
        let mut file =
            File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(Id::of_file(&file)? == id, "{} is damaged", path.display());
        file.rewind()?;
        Ok(file)
    }

    pub fn read(&self, id: Id) -> Result<Vec<u8>> {
        let path = self.path(id);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(Id::of(&bytes) == id, "{} is damaged", path.display());
        Ok(bytes)
    }

    pub(crate) fn put_record(&mut self, record: &impl Serialize) -> Result<Id> {
        let id = self.put(&format::encode(record));
        id.with_context(|| format!("cannot write to {}", self.folder.display()))
    }

    pub(crate) fn record<T: DeserializeOwned>(&self, id: Id) -> Result<T> {
        format::decode(&self.read(id)?)
            .with_context(|| format!("cannot read {}", self.path(id).display()))
    }

    /// How many bytes may be added. Some room is left for the user's own work.
    pub(crate) fn room(&self) -> u64 {
        let disk = self.folder.ancestors().find_map(|it| rustix::fs::statvfs(it).ok());
        let free = disk.map_or(0, |it| it.f_bavail.saturating_mul(it.f_frsize));
        free - (free / 4).min(512 << 20)
    }

    pub(crate) fn keep_only(&self, is_needed: impl Fn(Id) -> bool) -> io::Result<()> {
        for folder in self.folder.read_dir()?.flatten() {
            for file in folder.path().read_dir().into_iter().flatten().flatten() {
                let name = [folder.file_name(), file.file_name()].join("".as_ref());
                if !hex::decode_to_array(name.as_encoded_bytes()).is_ok_and(|it| is_needed(Id(it)))
                {
                    fs::remove_file(file.path())?;
                }
            }
        }
        Ok(())
    }
}

/// Makes the folder that holds `path`, if `action` needs that.
fn in_folder<T>(path: &Path, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match action() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir(path.parent().unwrap_or(path)).and_then(|()| action())
        }
        result => result,
    }
}

pub fn sync_file_system(path: &Path) -> io::Result<()> {
    let folder = File::open(path)?;
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::syncfs(folder)?);
    #[cfg(not(target_os = "linux"))]
    {
        rustix::fs::sync();
        folder.sync_all()
    }
}
