//! The host's Unix sockets that lie inside a grant. A read-only mount does not stop a connection.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use blackwall_paths::ResolvedPath;
use blackwall_paths::files::kind_of;
use blackwall_plan::View;

use super::masks;
use crate::tree::Tree;

/// The paths of the sockets that are bound on the host.
pub fn bound_on_host() -> Result<BTreeSet<PathBuf>> {
    bound(|_| true)
}

pub fn streams_on_host() -> Result<BTreeSet<PathBuf>> {
    // The fifth column holds the type.
    bound(|line| line.split(|byte| *byte == b' ').nth(4) == Some(b"0001"))
}

fn bound(test: impl Fn(&[u8]) -> bool) -> Result<BTreeSet<PathBuf>> {
    let table = std::fs::read("/proc/self/net/unix")
        .context("cannot list the host's sockets; mount /proc")?;
    let path_in = |line: &[u8]| {
        let start = line.windows(2).position(|pair| pair == b" /")? + 1;
        Some(PathBuf::from(OsStr::from_bytes(&line[start..])))
    };
    let paths: BTreeSet<_> =
        table.split(|byte| *byte == b'\n').filter(|line| test(line)).filter_map(path_in).collect();
    Ok(paths.iter().map(|path| ResolvedPath::of(path).real).collect())
}

pub fn mask(root: &Tree, view: &View, sockets: &BTreeSet<PathBuf>) -> Result<()> {
    let in_sight = sockets.iter().filter(|path| view.shows(path));
    for found in in_sight.filter_map(|path| root.locate(path).ok()) {
        if kind_of(&found)?.is_socket() {
            masks::hide(root, found)?;
        }
    }
    Ok(())
}
