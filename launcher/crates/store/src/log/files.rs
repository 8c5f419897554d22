//! The log's two files. Every run appends to the newer, which is merged into the older when full.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use blackwall_paths::files::save;

use super::{Entry, compaction};

const NEWER_LIMIT: u64 = 256 << 10;
const OLDER_LIMIT: usize = 768 << 10;

pub struct Files {
    pub newer: PathBuf,
    older: PathBuf,
}

impl Files {
    pub fn in_folder(folder: &Path) -> Self {
        Self { newer: folder.join("log.jsonl"), older: folder.join("log.older.jsonl") }
    }

    pub fn read(&self) -> io::Result<Vec<Entry>> {
        Ok([read(&self.older)?, read(&self.newer)?].iter().flat_map(|it| parse(it)).collect())
    }

    pub fn append(&self, entries: &[Entry]) -> io::Result<()> {
        let mut file = self.open_newer()?;
        file.write_all(to_lines(entries).as_bytes())?;
        if file.metadata()?.len() > NEWER_LIMIT { self.rotate(file) } else { Ok(()) }
    }

    fn open_newer(&self) -> io::Result<File> {
        File::options().create(true).read(true).append(true).mode(0o600).open(&self.newer)
    }

    fn rotate(&self, mut newer: File) -> io::Result<()> {
        // Another run may be at it, or may just have done it. A proxy never waits for another.
        match newer.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(()),
            locked => locked?,
        }
        if newer.metadata()?.nlink() == 0 {
            return Ok(());
        }
        let mut lines = Vec::new();
        newer.rewind()?;
        newer.read_to_end(&mut lines)?;
        let entries = parse(&read(&self.older)?).chain(parse(&lines)).collect();
        save(&self.older, to_lines(&compaction::fit(entries, OLDER_LIMIT)).as_bytes(), 0o600)?;
        fs::remove_file(&self.newer)?;
        // Other runs may have appended in the meantime.
        lines.clear();
        newer.read_to_end(&mut lines)?;
        self.open_newer()?.write_all(&lines)
    }
}

pub fn to_lines(entries: &[Entry]) -> String {
    entries.iter().map(|it| serde_json::to_string(it).expect("it is plain data") + "\n").collect()
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        result => result,
    }
}

/// A line that a crash has cut is passed over.
fn parse(lines: &[u8]) -> impl Iterator<Item = Entry> {
    lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}
