//! The paths that a large file names, kept for as long as the file stays as it was.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{State, key, path_list, store};

#[derive(Clone, Debug, PartialEq)]
pub struct Digest {
    file: PathBuf,
    /// The file's stamp, and then the paths.
    lines: Vec<PathBuf>,
}

impl Digest {
    pub fn new(file: PathBuf, found: &Metadata, paths: Vec<PathBuf>) -> Self {
        Self { file, lines: [stamp(found)].into_iter().chain(paths).collect() }
    }
}

/// Unlike the time of modification, the time of change cannot be set back.
fn stamp(found: &Metadata) -> PathBuf {
    format!("{} {} {}.{}", found.ino(), found.len(), found.ctime(), found.ctime_nsec()).into()
}

impl State {
    pub fn recall_digest(&self, file: &Path, found: &Metadata) -> Option<Vec<PathBuf>> {
        let contents = std::fs::read(self.part("digests").join(key(file))).ok()?;
        let mut lines = path_list::decode(&contents)?;
        (lines.next()? == stamp(found)).then(|| lines.map(Path::to_owned).collect())
    }

    pub fn record_digest(&self, digest: &Digest) -> Result<()> {
        let contents = path_list::encode(&digest.lines);
        store(&self.part("digests").join(key(&digest.file)), &contents)
    }
}
