//! Answering another process's requests to list a folder, through seccomp's notifications.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use crate::check;

/// From now on each `getdents64` of this process and its children waits for an answer on the result.
pub fn intercept() -> io::Result<OwnedFd> {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_getdents64 as u32, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // SAFETY: `program` and the steps that it points at outlive the call.
    let fd = check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

pub struct Request<'a> {
    requests: BorrowedFd<'a>,
    id: u64,
    pub thread: u32,
    pub descriptor: i32,
    address: u64,
    /// How many bytes the answer may have.
    pub room: usize,
}

impl<'a> Request<'a> {
    pub fn next(requests: BorrowedFd<'a>) -> io::Result<Self> {
        // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills one `seccomp_notif`.
        check(unsafe {
            libc::ioctl(requests.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice)
        })?;
        let [descriptor, address, room, ..] = notice.data.args;
        Ok(Self {
            requests,
            id: notice.id,
            thread: notice.pid,
            descriptor: descriptor as i32,
            address,
            room: room as u32 as usize,
        })
    }

    /// Lets the kernel do what was asked.
    pub fn pass_on(&self) -> io::Result<()> {
        self.respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32)
    }

    /// Fails if the thread has stopped waiting, as it does for a signal.
    pub fn answer(&self, entries: &[u8]) -> io::Result<()> {
        // SAFETY: this request reads one integer.
        check(unsafe {
            libc::ioctl(
                self.requests.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &raw const self.id,
            )
        })?;
        let ours =
            libc::iovec { iov_base: entries.as_ptr().cast_mut().cast(), iov_len: entries.len() };
        let theirs = libc::iovec { iov_base: self.address as *mut _, iov_len: entries.len() };
        // SAFETY: in this process the call only reads `entries`.
        let written =
            unsafe { libc::process_vm_writev(self.thread as i32, &ours, 1, &theirs, 1, 0) };
        if check(written as i64)? != entries.len() as i64 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.respond(entries.len() as i64, 0)
    }

    fn respond(&self, val: i64, flags: u32) -> io::Result<()> {
        let response = libc::seccomp_notif_resp { id: self.id, val, error: 0, flags };
        // SAFETY: this request reads one `seccomp_notif_resp`.
        check(unsafe {
            libc::ioctl(
                self.requests.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw const response,
            )
        })
        .map(drop)
    }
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
