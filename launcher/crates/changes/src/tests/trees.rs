//! Random edits to a tree, and a picture of one that shares no code with a snapshot.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// A Mac refuses a name that is not UTF-8, and that edit is then passed over.
const NAMES: [&[u8]; 5] = [b"a", b"b", b"-c d", b"\xc3\xa9\n\"", b"\xff"];
const MODES: [u32; 7] = [0o644, 0o600, 0o755, 0o700, 0o555, 0o400, 0];

#[derive(Clone, Debug)]
pub enum Edit {
    Write(PathBuf, Vec<u8>),
    Append(PathBuf, u8),
    Folder(PathBuf),
    Link(PathBuf, &'static str),
    HardLink(PathBuf, PathBuf),
    Remove(PathBuf),
    Rename(PathBuf, PathBuf),
    Mode(PathBuf, u32),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Folder(u32),
    File(u32, Vec<u8>),
    Link(PathBuf),
}

pub type Picture = BTreeMap<PathBuf, Seen>;

pub fn edits(most: usize) -> impl Strategy<Value = Vec<Edit>> {
    let path = || {
        vec(select(&NAMES[..]), 1..4)
            .prop_map(|names| names.into_iter().map(OsStr::from_bytes).collect::<PathBuf>())
    };
    // The larger ones are copied by the kernel.
    let contents = (any::<u8>(), select(&[0, 1, 1, 1, 100, 20_000][..]));
    let edit = prop_oneof![
        4 => (path(), contents).prop_map(|(path, (byte, size))| Edit::Write(path, vec![byte; size])),
        2 => (path(), any::<u8>()).prop_map(|(path, byte)| Edit::Append(path, byte)),
        1 => path().prop_map(Edit::Folder),
        2 => (path(), select(&["a", "a/", "../outside", "../../outside/a"][..])).prop_map(|it| Edit::Link(it.0, it.1)),
        1 => (path(), path()).prop_map(|it| Edit::HardLink(it.0, it.1)),
        2 => path().prop_map(Edit::Remove),
        2 => (path(), path()).prop_map(|it| Edit::Rename(it.0, it.1)),
        2 => (path(), select(&MODES[..])).prop_map(|it| Edit::Mode(it.0, it.1)),
    ];
    vec(edit, 0..most)
}

/// An edit that cannot be made is passed over. None follows a link.
pub fn edit(top: &Path, edits: &[Edit]) {
    let at = |path: &Path| match path.ancestors().skip(1).any(|it| top.join(it).is_symlink()) {
        true => Err(io::Error::other("a link is on the way")),
        false => fs::create_dir_all(top.join(path).with_file_name("")).map(|()| top.join(path)),
    };
    let unlinked = |path| {
        at(path)
            .and_then(|it| if it.is_symlink() { fs::remove_file(&it).map(|()| it) } else { Ok(it) })
    };
    let freed =
        |path| at(path).inspect(|it| _ = fs::remove_file(it).or_else(|_| fs::remove_dir_all(it)));
    for edit in edits {
        let _ = match edit {
            Edit::Write(path, bytes) => freed(path).and_then(|it| fs::write(it, bytes)),
            Edit::Append(path, byte) => unlinked(path)
                .and_then(|it| fs::File::options().append(true).open(it)?.write_all(&[*byte])),
            Edit::Folder(path) => freed(path).and_then(fs::create_dir),
            Edit::Link(path, target) => freed(path).and_then(|it| symlink(target, it)),
            Edit::HardLink(from, to) => unlinked(from).and_then(|it| fs::hard_link(it, at(to)?)),
            Edit::Remove(path) => freed(path).map(drop),
            Edit::Rename(from, to) => at(from).and_then(|it| fs::rename(it, at(to)?)),
            Edit::Mode(path, mode) => unlinked(path).and_then(|it| set_mode(&it, *mode)),
        };
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub fn picture(top: &Path) -> Picture {
    let mut picture = Picture::new();
    add(top, "".as_ref(), &mut picture);
    picture
}

fn add(top: &Path, folder: &Path, picture: &mut Picture) {
    for entry in top.join(folder).read_dir().unwrap().map(Result::unwrap) {
        let (path, found) = (entry.path(), entry.metadata().unwrap());
        let (name, mode) = (folder.join(entry.file_name()), found.permissions().mode() & 0o7777);
        if found.is_symlink() {
            picture.insert(name, Seen::Link(path.read_link().unwrap()));
            continue;
        }
        let is_closed = mode == 0 || found.is_dir() && mode & 0o100 == 0;
        is_closed.then(|| set_mode(&path, 0o700).unwrap());
        if found.is_dir() {
            add(top, &name, picture);
            picture.insert(name, Seen::Folder(mode));
        } else {
            picture.insert(name, Seen::File(mode, fs::read(&path).unwrap()));
        }
        is_closed.then(|| set_mode(&path, mode).unwrap());
    }
}
