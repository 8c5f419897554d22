//! Moving something out of a tool's way, so that the user can put it back.

use std::io;
use std::path::{Path, PathBuf};

use blackwall_messages::say;
use blackwall_paths::files::{open_folder, restore_owner_access};
use blackwall_paths::set_aside::name_beside;

/// An old name and a new one.
pub type Move = (PathBuf, PathBuf);

/// Renames `path`, and says why.
pub fn set_aside(path: &Path, danger: &str) -> Vec<Move> {
    move_all(&[beside(path)], danger)
}

pub fn beside(path: &Path) -> Move {
    (path.to_owned(), name_beside(path))
}

/// Makes these moves in turn, says why, and gives the command that undoes them. Returns those that were made.
pub fn move_all(moves: &[Move], danger: &str) -> Vec<Move> {
    let mut made = Vec::new();
    let Some((path, _)) = moves.last() else { return made };
    for (from, to) in moves {
        match rename(from, to) {
            Ok(()) => made.push((from.clone(), to.clone())),
            Err(error) if from == path => {
                say(format_args!(
                    "{danger}; remove {} before git or an agent runs there ({error})",
                    path.display()
                ));
                return made;
            }
            Err(_) => {}
        }
    }
    let undo = made.iter().rev().map(|(from, to)| format!("mv {} {}", quoted(to), quoted(from)));
    let undo: Vec<_> = undo.collect();
    say(format_args!("{danger}, so {} was renamed", path.display()));
    say(format_args!("  if it is yours, restore it with: {}", undo.join(" && ")));
    made
}

/// The run may have closed the folders, and another run may be swapping them for links.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let locate = |path: &Path| {
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let _ = restore_owner_access(folder);
        io::Result::Ok((open_folder(folder)?, name.to_owned()))
    };
    let ((from_folder, from), (to_folder, to)) = (locate(from)?, locate(to)?);
    Ok(rustix::fs::renameat(from_folder, from, to_folder, to)?)
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
