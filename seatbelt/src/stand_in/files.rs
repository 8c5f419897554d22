//! Following a path as the kernel would, and judging what is done at its end.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::judge::{Judge, Judged, Stop};
use crate::Object;

const MOST_LINKS: usize = 40;
/// On a Mac these are devices. On Linux they are links, or folders of them.
const DEVICES: [&str; 5] = ["/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/ptmx"];
/// Every program on Linux needs these links, and a Mac has none of them.
const LINUX_LINKS: [&str; 2] = ["/lib", "/lib64"];

/// A real path, whose folder exists.
pub struct Place {
    pub path: PathBuf,
    pub exists: bool,
}

impl Judge {
    /// A descriptor of `AT_FDCWD` stands for the thread's own folder.
    pub fn follow(&mut self, descriptor: i32, path: &Path, follows_last: bool) -> Judged<Place> {
        let start =
            if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") };
        let mut at = if path.is_absolute() {
            "/".into()
        } else {
            self.link_in_proc(format!("/proc/{}/{start}", self.thread))?
        };
        let (mut rest, mut links) = (names(path), 0);
        while let Some(name) = rest.pop() {
            match name.to_str() {
                Some("/") => at = "/".into(),
                Some("..") => drop(at.pop()),
                Some("self" | "thread-self") if at == *"/proc" => at.push(self.thread.to_string()),
                _ => at.push(name),
            }
            if DEVICES.iter().any(|it| at == **it) {
                break;
            }
            match fs::symlink_metadata(&at) {
                Ok(found)
                    if found.is_symlink()
                        && (follows_last || !rest.is_empty())
                        && links < MOST_LINKS =>
                {
                    self.check_file("file-read-metadata", &at)?;
                    let target = if at.starts_with("/proc") {
                        self.link_in_proc(&at)?
                    } else {
                        fs::read_link(&at)?
                    };
                    rest.extend(names(&target));
                    at.pop();
                    links += 1;
                }
                Ok(_) => {}
                Err(_) if rest.is_empty() => return Ok(Place { path: at, exists: false }),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Place { path: at, exists: true })
    }

    /// Some lead to a pipe or a socket, which has no path.
    fn link_in_proc(&self, link: impl AsRef<Path>) -> Judged<PathBuf> {
        Some(fs::read_link(link)?).filter(|it| it.is_absolute()).ok_or(Stop::Undecided)
    }

    /// Something absent is not found on a Mac either, whatever the profile says.
    pub fn check_present(&mut self, operation: &str, place: &Place) -> Judged {
        if place.exists { self.check_file(operation, &place.path) } else { Err(Stop::Undecided) }
    }

    pub fn check_new(&mut self, place: &Place) -> Judged {
        if place.exists {
            Err(Stop::Undecided)
        } else {
            self.check_file("file-write-create", &place.path)
        }
    }

    pub fn check_file(&mut self, operation: &str, path: &Path) -> Judged {
        if let Some(judged) = self.as_on_a_mac(operation, path) {
            return judged;
        }
        for above in path.ancestors().skip(1) {
            if self.passable.contains(above) {
                continue;
            }
            self.check("file-read-metadata", Object::File(above), above.display())?;
            self.passable.insert(above.to_owned());
        }
        self.check(operation, Object::File(path), path.display())
    }

    /// For a file of Linux's that stands for something else on a Mac.
    fn as_on_a_mac(&self, operation: &str, path: &Path) -> Option<Judged> {
        let names: Vec<_> = path.iter().skip(1).take(3).map(|it| it.to_string_lossy()).collect();
        Some(match &names.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
            ["proc"] if operation == "file-read-data" => {
                self.check("process-info-listpids", Object::Foreign, "")
            }
            ["proc", process, ..] if process.parse::<u32>().is_ok() => {
                self.check_process("process-info-pidinfo", process)
            }
            ["proc" | "sys", ..] | ["dev", "shm" | "pts"] if operation.starts_with("file-read") => {
                Ok(())
            }
            ["dev", "shm", name] if name.starts_with("sem.") => {
                let limit = "kern.sysv.semmns";
                self.check("sysctl-read", Object::Named(limit), limit)
                    .and_then(|()| self.check("ipc-posix-sem-create", Object::Own, name))
            }
            ["dev", "shm", name] => {
                self.check("ipc-posix-shm-write-create", Object::Named(&format!("/{name}")), name)
            }
            ["dev", "pts", _] if !self.older_terminals.contains(path) => {
                self.check("pseudo-tty", Object::Own, "")
            }
            ["dev", "pts", _] => self.check(operation, Object::File(path), path.display()),
            _ if LINUX_LINKS.iter().any(|it| path == *it) => Ok(()),
            _ => return None,
        })
    }
}

/// The last comes first.
fn names(path: &Path) -> Vec<OsString> {
    path.components()
        .rev()
        .filter(|it| *it != Component::CurDir)
        .map(|it| it.as_os_str().into())
        .collect()
}
