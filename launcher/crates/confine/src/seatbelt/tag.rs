//! What tells one sandbox's processes, and its denials in the system's log, from those of all others.

use std::fmt;
use std::path::Path;

use blackwall_sys::inspect;
use rustix::process::Pid;
use sha2::{Digest, Sha256};

/// It holds only letters, digits and dots, and so can be written into a profile or a predicate.
#[derive(Clone, Default)]
pub struct Tag {
    project: String,
    launcher: Option<u32>,
}

impl Tag {
    /// The start that the tags of a project's launches share.
    pub fn of_project(project: &Path) -> Self {
        let digest = Sha256::digest(project.as_os_str().as_encoded_bytes());
        Self { project: hex::encode(&digest[..8]), launcher: None }
    }

    pub fn of_launch(project: &Path, launcher: u32) -> Self {
        Self { launcher: Some(launcher), ..Self::of_project(project) }
    }

    /// The name of a service that does not exist, and that only this sandbox's profile allows by name.
    pub(super) fn marker(&self) -> String {
        format!("{self}inside")
    }

    /// The sandbox's processes. Only the keeper may ask.
    pub(super) fn members(&self) -> Vec<Pid> {
        inspect::processes().into_iter().filter(|it| self.is_on(*it)).collect()
    }

    /// A process in no sandbox may look up any name, and one in another sandbox both or neither.
    #[cfg(target_os = "macos")]
    pub(super) fn is_on(&self, process: Pid) -> bool {
        let may = |name: String| inspect::may_look_up(process, &std::ffi::CString::new(name).ok()?);
        may(format!("{self}outside")) == Some(false) && may(self.marker()) == Some(true)
    }

    /// Linux has no such call. There the keeper adopts every orphan, so they are its descendants.
    #[cfg(not(target_os = "macos"))]
    fn is_on(&self, process: Pid) -> bool {
        blackwall_sys::process::ancestors(process).any(|it| it == rustix::process::getpid())
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "blackwall.{}.", self.project)?;
        self.launcher.iter().try_for_each(|it| write!(out, "{it}."))
    }
}
