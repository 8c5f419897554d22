//! Making ready what keeps a project's private paths.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_confine::tree::Tree;
use blackwall_paths::files::{SETTINGS_LIMIT, open_folder, read_real, restore_owner_access};
use blackwall_plan::{Access, Plan};
use blackwall_policy::Reason;
use blackwall_store::{State, make_folder};
use rustix::fs::{self, AtFlags, FileType, Mode};
use rustix::io::Errno;

pub fn prepare(plan: &Plan, state: &State) -> Result<()> {
    replace_mount_points(plan, state)?;
    for (_, rule) in plan.view.entries() {
        let Access::Private { source, is_file, .. } = &rule.value else { continue };
        // One that only leads to a denial lies in another, where a sandbox may have left a link.
        match source.parent().zip(source.file_name()) {
            Some((above, name)) if rule.origin == Reason::LeadsToProtected.into() => {
                Tree(open_folder(above)?).make(name.as_ref(), true, Mode::RWXU)?;
            }
            _ => make_source(source, *is_file)?,
        }
    }
    plan.seeds.iter().try_for_each(|seed| {
        copy_in(plan, seed)
            .with_context(|| format!("cannot copy {} for the sandbox", seed.display()))
    })
}

/// A mount in a folder that lasts leaves an empty file behind, which a tool may later fail to parse.
fn replace_mount_points(plan: &Plan, state: &State) -> Result<()> {
    let in_store = |path: &Path| {
        let (top, rule) = plan.view.nearest(path.parent()?)?;
        let store = rule
            .value
            .store(&plan.caches)
            .filter(|_| !matches!(rule.value, Access::Mapped { .. }))?;
        Some(store.join(path.strip_prefix(top).ok()?))
    };
    let mut needed: BTreeSet<_> = plan.view.paths(|_| true).filter_map(in_store).collect();
    let earlier = state.mount_points(&plan.project)?;
    if earlier == needed {
        return Ok(());
    }
    if state.running().iter().any(|it| it.is_in(&plan.project)) {
        needed.extend(earlier);
    } else {
        earlier.difference(&needed).for_each(|path| drop(remove_if_empty(path)));
    }
    state.record_mount_points(&plan.project, &needed)
}

fn remove_if_empty(path: &Path) -> std::io::Result<()> {
    let (above, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let above = open_folder(above)?;
    let found = fs::statat(&above, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(match FileType::from_raw_mode(found.st_mode) {
        FileType::Directory => fs::unlinkat(above, name, AtFlags::REMOVEDIR),
        FileType::RegularFile if found.st_size == 0 => fs::unlinkat(above, name, AtFlags::empty()),
        _ => Ok(()),
    }?)
}

pub fn make_source(source: &Path, is_file: bool) -> Result<()> {
    match source.symlink_metadata() {
        // The last sandbox may have closed it.
        Ok(found) if Mode::from_raw_mode(found.mode() as _).contains(Mode::RWXU) => {}
        Ok(_) => restore_owner_access(source)?,
        Err(_) if is_file => {
            make_folder(source.parent().unwrap_or(source))?;
            File::options().create(true).append(true).mode(0o600).open(source)?;
        }
        Err(_) => make_folder(source)?,
    }
    Ok(())
}

fn copy_in(plan: &Plan, seed: &Path) -> Result<()> {
    let Some((top, rule)) = plan.view.nearest(seed) else { return Ok(()) };
    let store = rule.value.store(&plan.caches).context("its folder is not private")?;
    let (contents, mode) = (read_real(seed, SETTINGS_LIMIT)?, seed.metadata()?.mode() & 0o755);
    let mode = Mode::from_raw_mode(mode as _);
    Tree(open_folder(&store)?).write_with_mode(seed.strip_prefix(top)?, &contents, mode)?;
    Ok(())
}
