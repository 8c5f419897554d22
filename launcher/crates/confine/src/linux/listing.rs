//! Leaving the placeholders out when a fresh project is listed, so that a scaffolding tool finds it
//! empty. This is a convenience: the seals hold without it.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use blackwall_sys::listing::read_entries;
use blackwall_sys::notification::Request;
use rustix::fs::{self, SeekFrom};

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
    let [descriptor, address, room, ..] = request.arguments;
    let listed = std::fs::read_link(format!("/proc/{}/fd/{}", request.thread, descriptor as i32));
    let folder = listed
        .ok()
        .filter(|it| it == project)
        .and_then(|_| request.descriptor(descriptor as i32).ok())?;
    let start = fs::tell(&folder).ok()?;
    let unwanted = |name: &[u8]| guards.is_blank(&project.join(OsStr::from_bytes(name)));
    let answered = read_entries(&folder, room as u32 as usize, unwanted)
        .and_then(|entries| request.answer(address, &entries));
    if answered.is_err() {
        fs::seek(&folder, SeekFrom::Start(start)).ok()?;
    }
    answered.ok()
}
