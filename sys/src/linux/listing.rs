//! Listing a folder on behalf of another process.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use crate::check;

/// From now on each `getdents64` of this process and its children waits for an answer on the result.
pub fn intercept() -> io::Result<OwnedFd> {
    crate::notification::intercept(&[libc::SYS_getdents64])
}

/// The next entries of a folder as the kernel lays them out, without those whose name is `unwanted`.
/// They are empty only at the folder's end.
pub fn read_entries(
    folder: impl AsFd,
    room: usize,
    unwanted: impl Fn(&[u8]) -> bool,
) -> io::Result<Vec<u8>> {
    // In a `struct linux_dirent64`.
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let (mut buffer, mut kept) = (vec![0_u8; room.min(32 << 10)], Vec::new());
    while kept.is_empty() {
        // SAFETY: the kernel writes at most as many bytes as it is told.
        let filled = check(unsafe {
            libc::syscall(
                libc::SYS_getdents64,
                folder.as_fd().as_raw_fd(),
                buffer.as_mut_ptr(),
                buffer.len(),
            )
        })?;
        if filled == 0 {
            break;
        }
        let mut rest = &buffer[..filled as usize];
        while !rest.is_empty() {
            let entry;
            (entry, rest) =
                rest.split_at(u16::from_ne_bytes([rest[LENGTH_AT], rest[LENGTH_AT + 1]]).into());
            if !entry[NAME_AT..].split(|byte| *byte == 0).next().is_some_and(&unwanted) {
                kept.extend_from_slice(entry);
            }
        }
    }
    Ok(kept)
}
