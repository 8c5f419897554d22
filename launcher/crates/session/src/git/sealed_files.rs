//! Noticing a sealed file that git could not change.
//!
//! A switch or a merge moves on without it, and `commit -a` would then commit the old content.

use std::fs::File;
use std::path::Path;

use blackwall_messages::{say, some_of};
use blackwall_paths::files::{Stamp, open_real, path_of, read_real};
use blackwall_plan::git::index::{self, Index, blob_id};
use blackwall_plan::{Access, OpenRepository, Plan};
use rustix::fs::OFlags;

const SIZE_LIMIT: u64 = 16 << 20;

/// A repository's index at the launch. Git replaces that file, so the open one keeps its content.
pub struct EarlierIndex(OpenRepository, File, Option<Stamp>);

impl EarlierIndex {
    pub fn of_project(plan: &Plan) -> Option<Self> {
        let own =
            plan.open_repositories.iter().rfind(|it| plan.project.starts_with(&it.work_tree))?;
        let path = own.folder.join("index");
        Some(Self(
            own.clone(),
            open_real(&path, OFlags::RDONLY | OFlags::NONBLOCK).ok()?.into(),
            Stamp::of(&path),
        ))
    }

    /// Call it once the placeholders are gone.
    pub fn warn(&self, plan: &Plan) -> Option<()> {
        let Self(OpenRepository { work_tree, folder, common }, earlier, stamp) = self;
        let path =
            Some(folder.join("index")).filter(|it| it.is_file() && Stamp::of(it) != *stamp)?;
        let is_sha256 = index::is_sha256(common).ok()?;
        let (now, earlier) = (
            Index::open(&path, is_sha256).ok()?,
            Index::open(&path_of(earlier).ok()?, is_sha256).ok(),
        );
        let differs = |name: &&Path| {
            let (staged, own) =
                (now.staged(name), || read_real(&work_tree.join(name), SIZE_LIMIT).ok());
            staged != earlier.as_ref().and_then(|it| it.staged(name))
                && staged != own().map(|it| blob_id(&it, is_sha256))
        };
        let sealed = plan
            .view
            .paths(|it| *it == Access::Sealed)
            .filter(|it| !it.is_dir() && !it.is_symlink());
        let stale: Vec<_> =
            sealed.filter_map(|it| it.strip_prefix(work_tree).ok()).filter(differs).collect();
        (!stale.is_empty()).then(|| {
            say(format_args!(
                "git could not change these sealed files, so they now differ from HEAD: {}; read `git diff HEAD` before you restore them. Under --draft, git can change them",
                some_of(stale.iter().map(|it| it.display()))
            ))
        })
    }
}
