//! Where a lab stands: sealed in namespaces of its own, or bare on a host that has none to give.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail};

use super::{Layout, bare};
use crate::Launch;
use crate::scenario::StandIn;

pub trait Isolation {
    /// Makes the harness's program appear at `path`.
    fn place_program(&self, layout: &Layout, path: &Path) -> Result<()>;

    /// Puts the canary in one of the system's own stores.
    fn imitate(&self, _layout: &Layout, _stand_in: &StandIn, _canary: &str) -> Result<()> {
        bail!("it needs a sealed lab")
    }

    /// Gives an open file a second name.
    fn show(&self, _file: &File, _path: &Path) -> Result<()> {
        bail!("it needs a sealed lab")
    }
}

/// Returns in a new process. The caller's only waits for it, and then nothing of the lab is left.
pub fn enter(layout: &Layout, launch: &Launch) -> Result<&'static dyn Isolation> {
    blackwall_sys::signal::Mask::of(&[]).restore();
    #[cfg(target_os = "linux")]
    if layout.is_sealed() {
        return super::sealed::enter(layout, launch);
    }
    if let Some(folder) = launch.covered.first() {
        bail!(
            "a lab with no namespaces cannot keep the real settings in {} from the target",
            folder.display()
        );
    }
    bare::enter(layout)
}
