//! Moving the user's index to a sandbox's commit. What is staged there, a later checkout writes.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::read_real;
use blackwall_plan::Plan;
use blackwall_plan::git::index::blob_id;

use super::errand::Errands;
use super::{Project, held};

const FILE_LIMIT: u64 = 16 << 20;
const SUBMODULE: &str = "160000";

/// The real paths that `apply` would hold back, and that `new` changes to something else than the user has.
pub fn held_between(
    project: &Project,
    plan: &Plan,
    git: &Errands,
    old: Option<&String>,
    new: &str,
) -> Result<Vec<PathBuf>> {
    let old = match old {
        Some(old) => old.clone(),
        None => std::io::read_to_string(git.tell(&["hash-object", "-t", "tree", "--stdin"], "")?)?
            .trim_end()
            .to_owned(),
    };
    let (mut listed, mut found) = (Vec::new(), Vec::new());
    git.tell(&["diff-tree", "-r", "-z", "--no-renames", &old, new], "")?
        .read_to_end(&mut listed)?;
    let mut fields = listed.split(|it| *it == 0);
    while let Some((entry, name)) = fields.next().zip(fields.next()) {
        let words: Vec<_> = str::from_utf8(entry)?.split(' ').collect();
        let (mode, id) =
            words.get(1).zip(words.get(3)).context("git listed something that is no change")?;
        let name = Path::new(OsStr::from_bytes(name));
        let path = project.work_tree.join(name);
        let is_the_users = || {
            let link = path.read_link().map(|it| it.into_os_string().into_vec());
            match link.or_else(|_| read_real(&path, FILE_LIMIT)) {
                Ok(own) => blob_id(&own, id.len() == 64) == *id,
                Err(_) => id.bytes().all(|it| it == b'0'),
            }
        };
        if *mode != SUBMODULE
            && held::seal_at(plan, &project.work_tree, name, false).is_some()
            && !is_the_users()
        {
            found.push(path);
        }
    }
    Ok(found)
}

/// What the user has staged stays so. Returns false if that is in the way.
pub fn move_index(git: &Errands, old: Option<&String>, new: &str) -> bool {
    let trees = old.map(String::as_str).into_iter().chain([new]);
    old.is_some_and(|it| it == new)
        || git
            .tell(&["read-tree", "-i", "-m"].into_iter().chain(trees).collect::<Vec<_>>(), "")
            .is_ok()
}
