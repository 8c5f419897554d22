//! Laying a draft's overlays on the host's folders, in the sandbox's own mount namespace.
//!
//! That is done before the view is built. So whatever the view then takes from those folders, by
//! whichever grant, comes from the overlay, and a denial is mounted on top of it.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use blackwall_paths::files::{open_folder, path_of};
use blackwall_plan::{Drafted, Layer};
use blackwall_sys::mount;

use super::mounts::WRITABLE;

const OVERLAYFS: u32 = 0x794c_7630;

pub fn mount(Drafted { tops, layers, .. }: &Drafted) -> Result<()> {
    ensure!(layers.iter().map(|it| &it.lower).eq(tops), "the draft has not been made");
    for layer in layers {
        // Without `volatile`, each first write to a file waits for the disk.
        let mounted = overlay(layer, &[("volatile", ""), ("index", "off")])
            .and_then(|tree| mount::attach(tree, open_folder(&layer.lower)?));
        mounted.with_context(|| {
            format!("cannot make a draft of {}: {}", layer.lower.display(), cause(layer))
        })?;
    }
    Ok(())
}

pub fn overlay(layer: &Layer, more: &[(&str, &str)]) -> io::Result<OwnedFd> {
    // By their descriptors, since a comma or a colon in a path would break the options.
    let folders =
        [open_folder(&layer.lower)?, open_folder(&layer.upper)?, open_folder(&layer.work)?];
    let name = |index: usize| path_of(&folders[index]).map(|path| path.display().to_string());
    let (lower, upper, work) = (name(0)?, name(1)?, name(2)?);
    let options =
        [("lowerdir", &*lower), ("upperdir", &upper), ("workdir", &work), ("userxattr", "")];
    mount::create("overlay", &[&options[..], more].concat(), WRITABLE)
}

/// The kernel gives the same error for each of these.
fn cause(Layer { lower, upper, .. }: &Layer) -> String {
    let table = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mut points =
        table.lines().filter_map(|line| line.split(' ').nth(4)).map(|it| it.replace("\\040", " "));
    let elsewhere = "set XDG_STATE_HOME to a folder on a local disk, outside the project";
    if let Some(below) =
        points.find(|it| Path::new(it).starts_with(lower) && Path::new(it) != lower)
    {
        format!(
            "another file system is mounted at {below}, and an overlay cannot lie on that; unmount it, or drop --draft"
        )
    } else if upper.starts_with(lower) {
        format!("Blackwall's state lies in it; {elsewhere}")
    } else if rustix::fs::statfs(upper).is_ok_and(|it| it.f_type as u32 == OVERLAYFS) {
        format!("Blackwall's state is on an overlay itself, as in a container; {elsewhere}")
    } else {
        format!(
            "the kernel cannot lay an overlay on its file system, or keep one in {}; {elsewhere}, or drop --draft",
            upper.display()
        )
    }
}
