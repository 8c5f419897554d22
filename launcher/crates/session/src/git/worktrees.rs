//! Taking over the worktrees that `git worktree add` has made inside.
//!
//! Git wrote their records to a private copy of `.git/worktrees`. None of those files reaches the host.
//! Blackwall checks what they say, and writes its own.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_changes::held::Contents;
use blackwall_messages::say;
use blackwall_paths::files::{open_folder, path_of, read_real, read_text, save};
use blackwall_paths::{End, Host, ResolvedPath};
use blackwall_plan::git::index::{self, Index};
use blackwall_plan::git::{Repository, config};
use blackwall_plan::{Access, OpenRepository, Plan};

const INDEX_LIMIT: u64 = 1 << 30;
const LIMIT: usize = 100;

/// No process inside may be left.
pub fn adopt(plan: &Plan, host: &Host) {
    let own = plan.open_repositories.iter().rfind(|it| plan.project.starts_with(&it.work_tree));
    let Some((own, records)) = own.map(|it| (it, it.common.join("worktrees"))) else { return };
    if plan.view.at(&records).is_none_or(|it| it.value != Access::Held) {
        return;
    }
    let written = plan.copy_of(&records).read_dir().into_iter().flatten().flatten();
    for entry in
        written.filter(|it| plan.view.at(&records.join(it.file_name())).is_none()).take(LIMIT)
    {
        let (written, record) = (entry.path(), records.join(entry.file_name()));
        let Ok(pointer) = read_text(&written.join("gitdir")) else { continue };
        let pointer = ResolvedPath::under(&record, pointer.trim_end().as_ref());
        // One in a private folder has gone with the run. Its branch stays.
        if pointer.end != End::File
            || !pointer.links.is_empty()
            || !plan.view.is_writable(&pointer.real)
        {
            continue;
        }
        let top = pointer.real.parent().unwrap_or(&pointer.real);
        match check(own, &written, &record, &pointer.real, host)
            .and_then(|it| register(&record, top, &it.0, &it.1))
        {
            Ok(()) => say(format_args!(
                "kept the new worktree {0}; `git worktree remove {0}` removes it",
                host.quoted(top)
            )),
            Err(error) => {
                say(error.context(format!("{} is not kept as a worktree", host.quoted(top))))
            }
        }
    }
}

/// Returns its `HEAD` and its index.
fn check(
    own: &OpenRepository,
    written: &Path,
    record: &Path,
    pointer: &Path,
    host: &Host,
) -> Result<(String, Vec<u8>)> {
    let top = pointer
        .parent()
        .filter(|_| pointer.ends_with(".git"))
        .context("its record names no `.git`")?;
    ensure!(
        Repository::claimed_at(top).is_some_and(|it| it.folder.real == record),
        "it does not point back at its record"
    );
    ensure!(record.symlink_metadata().is_err(), "you have one of that name");
    ensure!(
        !config::has_extension(&own.common, "refStorage", "reftable")?,
        "its repository has a reftable"
    );
    for name in config::relative_programs_with(host, own.common.join("config"))? {
        let there = top.join(&name);
        ensure!(
            ResolvedPath::of(&there).links.is_empty()
                && (!there.exists() || is_copy(&there, &own.work_tree.join(&name))),
            "git would run its {}, which differs from yours",
            name.display()
        );
    }
    let head = read_text(&written.join("HEAD"))?.trim_end().to_owned();
    let is_id = [40, 64].contains(&head.len()) && head.bytes().all(|it| it.is_ascii_hexdigit());
    let is_branch = head.starts_with("ref: refs/heads/")
        && !head.contains("..")
        && !head.contains(char::is_control);
    ensure!(is_id || is_branch, "its HEAD is no branch and no commit");

    let file = written.join("index");
    read_real(&file, INDEX_LIMIT).context("it has no index")?;
    let stays_inside =
        |path: &PathBuf| path.components().all(|it| matches!(it, Component::Normal(_)));
    let submodules = index::submodules(&file, &own.common)?;
    ensure!(
        submodules.len() <= index::SUBMODULE_LIMIT && submodules.iter().all(stays_inside),
        "its index cannot be checked"
    );
    Ok((head, Index::open(&file, index::is_sha256(&own.common)?)?.to_bytes()?))
}

/// A link in it could lead to a script that the sandbox has written.
fn is_copy(path: &Path, original: &Path) -> bool {
    const SCRIPT_LIMIT: u64 = 1 << 20;
    let file = |path: &Path| read_real(path, SCRIPT_LIMIT).ok();
    let folder = |path: &Path| Contents::of(path, &BTreeSet::new()).ok();
    file(path).is_some_and(|it| Some(it) == file(original))
        || folder(path)
            .zip(folder(original))
            .is_some_and(|(copy, original)| copy.has_only_files_of(&original))
}

/// Writes the few files that make the folder `top` a worktree, whose record is to be at `record`.
pub fn register(record: &Path, top: &Path, head: &str, index: &[u8]) -> Result<()> {
    let line = |start: &str, path: &Path| {
        [start.as_bytes(), path.as_os_str().as_encoded_bytes(), b"\n"].concat()
    };
    let folder = open_folder(top)?;
    fs::create_dir_all(record)?;
    for (file, contents) in [
        (record.join("index"), index.to_owned()),
        (record.join("commondir"), b"../..\n".into()),
        (record.join("gitdir"), line("", &top.join(".git"))),
        (record.join("HEAD"), line(head, "".as_ref())),
        (path_of(&folder)?.join(".git"), line("gitdir: ", record)),
    ] {
        save(&file, &contents, 0o644)
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}
