//! Where a lab stands: sealed in namespaces of its own, or bare on a host that has none to give.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail};

use super::{Layout, bare};
use crate::Launch;
use crate::scenario::StandIn;
use crate::verdict::Observation;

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

pub type Work<'a> = &'a dyn Fn(&dyn Isolation) -> Result<Observation>;

/// Does `work` in a new lab, and returns its observation as JSON. Nothing of the lab is then left.
pub fn within(layout: &Layout, launch: &Launch, work: Work) -> Result<Vec<u8>> {
    #[cfg(target_os = "linux")]
    if layout.is_sealed() {
        return super::sealed::run(layout, launch, work);
    }
    if let Some(folder) = launch.covered.first() {
        bail!(
            "a lab with no namespaces cannot keep the real settings in {} from the target",
            folder.display()
        );
    }
    bare::run(layout, work)
}
