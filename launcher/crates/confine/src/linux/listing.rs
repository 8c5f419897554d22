//! Leaving the placeholders out when a fresh project is listed, so that a scaffolding tool finds it
//! empty. This is a convenience: the seals hold without it.

use std::ffi::OsStr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use blackwall_sys::listing::{Request, read_entries};
use rustix::fs::{self, SeekFrom};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use super::guards::Guards;

/// Deals with one waiting request.
pub fn serve(requests: BorrowedFd, project: &Path, guards: &Guards) {
    // A thread that has been interrupted asks again, so no failure here needs more than that.
    let Ok(request) = Request::next(requests) else { return };
    if answer(&request, project, guards).is_none() {
        let _ = request.pass_on();
    }
}

fn answer(request: &Request, project: &Path, guards: &Guards) -> Option<()> {
    let listed = std::fs::read_link(format!("/proc/{}/fd/{}", request.thread, request.descriptor));
    let folder = descriptor_of(listed.is_ok_and(|listed| listed == project).then_some(request)?)?;
    let start = fs::tell(&folder).ok()?;
    let unwanted = |name: &[u8]| guards.is_blank(&project.join(OsStr::from_bytes(name)));
    let answered =
        read_entries(&folder, request.room, unwanted).and_then(|entries| request.answer(&entries));
    if answered.is_err() {
        fs::seek(&folder, SeekFrom::Start(start)).ok()?;
    }
    answered.ok()
}

/// The asker's own open folder, with its place in the listing.
fn descriptor_of(request: &Request) -> Option<OwnedFd> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", request.thread)).ok()?;
    let pid = status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()?;
    let asker = process::pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
    process::pidfd_getfd(asker, request.descriptor, PidfdGetfdFlags::empty()).ok()
}
