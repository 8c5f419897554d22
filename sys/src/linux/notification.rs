//! Answering another process's system calls, through seccomp's notifications.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use crate::check;

/// From now on each of these calls, in this process and its children, waits for an answer on the result.
pub fn intercept(calls: &[libc::c_long]) -> io::Result<OwnedFd> {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for call in calls {
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, *call as u32, 1));
        steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0));
    }
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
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
    pub call: libc::c_long,
    pub arguments: [u64; 6],
}

impl<'a> Request<'a> {
    pub fn next(requests: BorrowedFd<'a>) -> io::Result<Self> {
        // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills one `seccomp_notif`.
        check(unsafe {
            libc::ioctl(requests.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice)
        })?;
        let (call, arguments) = (notice.data.nr.into(), notice.data.args);
        Ok(Self { requests, id: notice.id, thread: notice.pid, call, arguments })
    }

    /// The thread's memory from an address on, as far as it is mapped.
    pub fn read(&self, address: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most];
        let length = std::fs::File::open(format!("/proc/{}/mem", self.thread))?
            .read_at(&mut bytes, address)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    /// One of the thread's own open files, with its place in it.
    pub fn descriptor(&self, number: i32) -> io::Result<OwnedFd> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.thread))?;
        let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let asker = process::pidfd_open(
            id.and_then(Pid::from_raw).ok_or(Errno::SRCH)?,
            PidfdFlags::empty(),
        )?;
        Ok(process::pidfd_getfd(asker, number, PidfdGetfdFlags::empty())?)
    }

    pub fn refuse(&self, error: Errno) -> io::Result<()> {
        self.respond(0, -error.raw_os_error(), 0)
    }

    /// Lets the kernel do what was asked.
    pub fn pass_on(&self) -> io::Result<()> {
        self.respond(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32)
    }

    /// Fills the thread's buffer, and gives the length as the call's result. Fails if the thread has stopped
    /// waiting, as it does for a signal.
    pub fn answer(&self, address: u64, entries: &[u8]) -> io::Result<()> {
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
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: entries.len() };
        // SAFETY: in this process the call only reads `entries`.
        let written =
            unsafe { libc::process_vm_writev(self.thread as i32, &ours, 1, &theirs, 1, 0) };
        if check(written as i64)? != entries.len() as i64 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.respond(entries.len() as i64, 0, 0)
    }

    fn respond(&self, val: i64, error: i32, flags: u32) -> io::Result<()> {
        let response = libc::seccomp_notif_resp { id: self.id, val, error, flags };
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
