//! Making ready what keeps a project's private paths.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_confine::tree::Tree;
use blackwall_paths::files::{SETTINGS_LIMIT, open_folder, read_real, restore_owner_access};
use blackwall_plan::{Access, Plan};
use blackwall_store::make_folder;
use rustix::fs::Mode;

pub fn prepare(plan: &Plan) -> Result<()> {
    for (_, rule) in plan.view.entries() {
        if let Access::Private { source, is_file, .. } = &rule.value {
            make_source(source, *is_file)?;
        }
    }
    plan.seeds.iter().try_for_each(|seed| {
        copy_in(plan, seed)
            .with_context(|| format!("cannot copy {} for the sandbox", seed.display()))
    })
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
