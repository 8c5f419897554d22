//! How records are stored: a line that names the format's version, and then the record in postcard.
//!
//! Postcard goes by the order of fields and variants. So a new variant goes last, and any other change
//! to a stored type needs a new version.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const HEADER: &[u8] = b"blackwall-changes 1\n";

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(record, HEADER.to_vec()).expect("every stored type can be encoded")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let body = bytes.strip_prefix(HEADER).context("it is damaged, or from a newer Blackwall")?;
    postcard::from_bytes(body).ok().context("it is damaged")
}

/// `None` if there is no such file.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let record = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(Into::into).and_then(|it| decode(&it)),
    };
    record.map(Some).with_context(|| format!("cannot read {}", path.display()))
}

pub fn save(path: &Path, record: &impl Serialize) -> Result<()> {
    blackwall_store::store(path, &encode(record))
}

/// Like [`save`], without waiting for the disk. It is for a record that a crash may lose.
pub fn save_quickly(path: &Path, record: &impl Serialize) -> Result<()> {
    let unsaved = path.with_extension("unsaved");
    let saved =
        std::fs::write(&unsaved, encode(record)).and_then(|()| std::fs::rename(unsaved, path));
    saved.with_context(|| format!("cannot write {}", path.display()))
}

/// A path that is stored as its bytes, since it need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RawPath(pub PathBuf);

impl<T: AsRef<Path> + ?Sized> From<&T> for RawPath {
    fn from(path: &T) -> Self {
        Self(path.as_ref().to_owned())
    }
}

impl Deref for RawPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl std::borrow::Borrow<Path> for RawPath {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

impl Serialize for RawPath {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(self.0.as_os_str().as_bytes())
    }
}

impl<'de> Deserialize<'de> for RawPath {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize(input).map(|bytes: Vec<u8>| Self(OsString::from_vec(bytes).into()))
    }
}
