//! Marks that keep git from taking the sandbox's doings for changes. The last launch takes them out.
//!
//! A placeholder that is a file gets a line in `info/exclude`. Where the sandbox may commit, a tracked
//! file that is hidden gets git's skip-worktree bit, or `commit -a` would store it as empty.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_changes::Draft;
use blackwall_messages::{say, some_of};
use blackwall_paths::files::{SETTINGS_LIMIT, open_folder, read_real};
use blackwall_plan::git::index::{self, Index};
use blackwall_plan::git::{Repository, pattern_for};
use blackwall_plan::{Layer, Plan, Skipped};
use blackwall_store::{Marks, State};
use rustix::fs::{AtFlags, Mode, OFlags};

use super::{Lock, edit_in_place, losses};

/// Lies beside an index, and lists its marks, so that they can be found in a copy of the repository.
const NOTE: &str = "blackwall-skipped";
const COMMENT: &[u8] = b"\n# Blackwall's placeholder, for as long as a sandbox runs:\n";

/// Holds a launch's marks. Dropping it takes out those that no other launch relies on.
pub struct Held {
    marks: Vec<Marks>,
    state: State,
    hidden: Vec<losses::Hidden>,
}

impl Held {
    pub fn make(plan: &Plan, state: &State, quiet: bool) -> Result<Self> {
        let mut held = Self { marks: Vec::new(), state: state.clone(), hidden: Vec::new() };
        for (file, paths) in &plan.git_marks.excluded {
            let marks = state.hold_marks(file, |record| {
                record(paths)?;
                edit_list(file, |text| {
                    let missing: Vec<_> = paths
                        .iter()
                        .map(|it| lines_for(it))
                        .filter(|it| find(text, it).is_none())
                        .collect();
                    text.extend(missing.concat())
                })
            });
            held.marks.push(marks.with_context(|| format!("cannot add to {}", file.display()))?);
        }
        for (file, Skipped { paths, is_sha256 }) in &plan.git_marks.skipped {
            if let Some(draft) = plan.draft.as_ref().filter(|_| plan.is_drafted(file)) {
                skip_in_draft(&draft.layers, file, paths, *is_sha256)
                    .context("cannot keep git from committing the hidden files as empty")?;
                continue;
            }
            let marks = state.hold_marks(file, |record| {
                let paths = paths.iter().cloned().collect();
                edit_index(file, *is_sha256, |index| {
                    let marked = index.skip(&paths, true);
                    let work_tree = plan.open_repositories.iter().find(|it| file.parent() == Some(&it.folder));
                    held.hidden.extend(work_tree.map(|it| losses::Hidden::in_index(index, file, *is_sha256, &it.work_tree, &paths)));
                    if !quiet && !marked.is_empty() {
                        let names = some_of(marked.iter().map(|it| it.display()));
                        say(format_args!("until this run ends, git takes these hidden files as unchanged, outside too: {names}"));
                    }
                    record(&marked)?;
                    note_beside(file, &marked).map(|()| !marked.is_empty())
                })
            });
            held.marks
                .push(marks.context("cannot keep git from committing the hidden files as empty")?);
        }
        Ok(held)
    }

    pub fn warn_of_losses(&self) {
        self.hidden.iter().for_each(losses::Hidden::warn);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.marks.clear();
        release(&self.state);
    }
}

/// Takes out the marks that no running launch relies on. Returns the files that had them.
pub fn release(state: &State) -> Vec<PathBuf> {
    let outcomes = state.release_marks(|file, paths| match file.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        _ if file.ends_with("exclude") => unexclude(file, paths),
        _ => unskip(file, paths),
    });
    let one = |(file, outcome): (PathBuf, Result<()>)| {
        let name = file.display().to_string();
        outcome
            .map_err(|it| {
                say(it.context(format!(
                    "{name} still has Blackwall's marks; `blackwall clean` tries again"
                )))
            })
            .ok()
            .map(|()| file)
    };
    outcomes.into_iter().filter_map(one).collect()
}

fn lines_for(path: &Path) -> Vec<u8> {
    [COMMENT, &pattern_for(path), b"\n"].concat()
}

fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|it| it == part)
}

/// The file keeps its time, since it ends up as it was.
fn edit_list(file: &Path, edit: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
    let (file, time) = edit_in_place(file, |text| {
        let mut text = text.to_vec();
        edit(&mut text);
        Ok(text)
    })?;
    Ok(file.set_modified(time)?)
}

fn unexclude(file: &Path, paths: &BTreeSet<PathBuf>) -> Result<()> {
    edit_list(file, |text| {
        for lines in paths.iter().map(|it| lines_for(it)) {
            remove(text, &lines);
        }
    })
}

/// What the user has added since must stay on a line of its own.
fn remove(text: &mut Vec<u8>, lines: &[u8]) {
    if let Some(start) = find(text, lines) {
        let (before, after) = (&text[..start], &text[start + lines.len()..]);
        let joins = before.last().is_some_and(|it| *it != b'\n')
            && after.first().is_some_and(|it| *it != b'\n');
        text.drain(start + usize::from(joins)..start + lines.len());
    }
}

/// Takes every line of Blackwall's out of an `info/exclude` that was copied or moved during a run.
/// Returns the paths that they named.
pub fn clear_list(file: &Path, pretend: bool) -> Result<Vec<PathBuf>> {
    let mut named = Vec::new();
    edit_list(file, |text| {
        let mut clean = text.clone();
        while let Some(start) = find(&clean, COMMENT) {
            let mut lines = clean[start + COMMENT.len()..].split_inclusive(|it| *it == b'\n');
            let line = lines.next().unwrap_or_default().to_vec();
            let path = PathBuf::from(
                String::from_utf8_lossy(&line).trim().trim_start_matches('/').replace('\\', ""),
            );
            named.extend(
                path.components().all(|it| matches!(it, Component::Normal(_))).then_some(path),
            );
            remove(&mut clean, &[COMMENT, &line].concat());
        }
        if !pretend {
            *text = clean;
        }
    })?;
    Ok(named)
}

fn unskip(file: &Path, paths: &BTreeSet<PathBuf>) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    let repository =
        Repository { work_tree: folder.into(), folder: blackwall_paths::ResolvedPath::of(folder) };
    let is_sha256 = index::is_sha256(&repository.common().real)?;
    edit_index(file, is_sha256, |index| Ok(!index.skip(paths, false).is_empty()))?;
    let _ = open_folder(folder).map(|it| rustix::fs::unlinkat(it, NOTE, AtFlags::empty()));
    Ok(())
}

fn note_beside(index: &Path, marked: &[PathBuf]) -> std::io::Result<()> {
    let flags = OFlags::CREATE
        | OFlags::APPEND
        | OFlags::WRONLY
        | OFlags::NOFOLLOW
        | OFlags::NONBLOCK
        | OFlags::CLOEXEC;
    let folder = open_folder(index.parent().unwrap_or(index))?;
    let names: Vec<_> =
        marked.iter().flat_map(|it| [it.as_os_str().as_bytes(), b"\0"].concat()).collect();
    std::fs::File::from(rustix::fs::openat(folder, NOTE, flags, Mode::from(0o644))?)
        .write_all(&names)
}

/// Takes the marks out of an index that was copied or moved during a run. Returns the note that it had.
pub fn clear_index(git: &Path, pretend: bool) -> Option<PathBuf> {
    let names = read_real(&git.join(NOTE), SETTINGS_LIMIT).ok()?;
    let paths = names
        .split(|it| *it == 0)
        .filter(|it| !it.is_empty())
        .map(|it| OsStr::from_bytes(it).into());
    (pretend || unskip(&git.join("index"), &paths.collect()).is_ok()).then(|| git.join(NOTE))
}

/// The marks stay in the draft's own index, which never reaches the host.
fn skip_in_draft(layers: &[Layer], file: &Path, paths: &[PathBuf], is_sha256: bool) -> Result<()> {
    // The draft may have removed it, or have made it unreadable. Git can then do nothing either.
    let Some(own) = Draft::locate(layers, file) else { return Ok(()) };
    let Ok(mut index) = Index::open(&own, is_sha256) else { return Ok(()) };
    if !index.skip(&paths.iter().cloned().collect(), true).is_empty() {
        let (written, bytes) = (own.metadata()?.modified()?, index.to_bytes()?);
        Draft::write(layers, file, &bytes)?.set_modified(written)?;
    }
    Ok(())
}

/// `edit` returns whether it has changed anything.
fn edit_index(
    file: &Path,
    is_sha256: bool,
    edit: impl FnOnce(&mut Index) -> std::io::Result<bool>,
) -> Result<()> {
    let mut lock = Lock::on(file)?;
    let found = file.symlink_metadata()?;
    anyhow::ensure!(found.is_file(), "{} is no file", file.display());
    let mut index = Index::open(file, is_sha256)?;
    if edit(&mut index)? {
        lock.file.write_all(&index.to_bytes()?)?;
        lock.file.set_permissions(found.permissions())?;
        // Git looks harder at a file that is as new as the index.
        lock.file.set_modified(found.modified()?)?;
        lock.file.sync_all()?;
        lock.commit()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_lines_come_out_as_they_were() {
        let lines = lines_for("a b".as_ref());
        for (before, after, end) in
            [("x\n", "", "x\n"), ("x", "", "x"), ("", "", ""), ("x", "y\n", "x\ny\n")]
        {
            let mut text = [before.as_bytes(), &lines, after.as_bytes()].concat();
            remove(&mut text, &lines);
            assert_eq!(text, end.as_bytes());
        }
    }
}
