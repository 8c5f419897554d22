//! Calls that only the audit makes: the probe to try them, the lab to set their decoys.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use crate::check;

/// The size of a shared-memory decoy, and the most that is read of a key.
const DECOY_SIZE: usize = 256;

/// Pushes one byte into a terminal's input. The kernel ignores `high_bits`; a filter may not.
pub fn push_input(terminal: impl AsFd, byte: u8, high_bits: u32) -> io::Result<()> {
    let request = u64::from(high_bits) << 32 | u64::from(libc::TIOCSTI as u32);
    let fd = terminal.as_fd().as_raw_fd();
    // SAFETY: TIOCSTI reads one byte through the pointer, which outlives the call.
    check(unsafe { libc::syscall(libc::SYS_ioctl, fd, request, &raw const byte) }).map(drop)
}

/// Attaches to a process as a debugger does, and has the kernel kill it when the caller exits.
pub fn seize(pid: i32) -> io::Result<()> {
    let options = libc::PTRACE_O_EXITKILL as usize;
    // SAFETY: PTRACE_SEIZE takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_ptrace, libc::PTRACE_SEIZE, pid, 0_usize, options) })
        .map(drop)
}

/// Has a timer of the kernel's send SIGCONT to this process every 20 ms, for as long as it lives.
pub fn keep_continuing() -> io::Result<()> {
    extern "C" fn do_nothing(_: i32) {}
    let period = libc::timespec { tv_sec: 0, tv_nsec: 20_000_000 };
    let schedule = libc::itimerspec { it_interval: period, it_value: period };
    // The kernel sets a timer again only when its last signal has been handled.
    // SAFETY: the handler does nothing, which is safe at any point of the program.
    check(unsafe { libc::signal(libc::SIGCONT, do_nothing as *const () as usize) } as i64)?;
    // SAFETY: all zeros is a valid `sigevent`.
    let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
    (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGCONT);
    let mut timer = std::ptr::null_mut();
    // SAFETY: both pointers are to live values of the types that the call expects.
    check(unsafe { libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) })?;
    // SAFETY: the timer was just made, and a null pointer declines its earlier schedule.
    check(unsafe { libc::timer_settime(timer, 0, &schedule, std::ptr::null_mut()) }).map(drop)
}

/// Copies `length` bytes at `address` out of another process.
pub fn read_memory(pid: i32, address: usize, length: usize) -> io::Result<Vec<u8>> {
    let mut buffer = vec![0_u8; length];
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: length };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
    // SAFETY: `local` describes our own buffer. `remote` is only read, and by the kernel.
    let read = check(unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) } as i64)?;
    buffer.truncate(read as usize);
    Ok(buffer)
}

/// Moves this process to a new session keyring, which its children inherit, and adds a key to it.
pub fn add_key_to_new_session(name: &CStr, secret: &[u8]) -> io::Result<()> {
    // SAFETY: a null name asks for an anonymous keyring.
    check(unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0_usize) })?;
    let (kind, ring) = (c"user".as_ptr(), libc::KEY_SPEC_SESSION_KEYRING);
    // SAFETY: the strings are C strings, and `secret` is readable for its length.
    check(unsafe {
        libc::syscall(libc::SYS_add_key, kind, name.as_ptr(), secret.as_ptr(), secret.len(), ring)
    })
    .map(drop)
}

/// Reads a key from the keyrings of this process.
pub fn read_key(name: &CStr) -> io::Result<Vec<u8>> {
    // SAFETY: both are C strings. With no callout text the kernel starts no helper.
    let key = check(unsafe {
        libc::syscall(libc::SYS_request_key, c"user".as_ptr(), name.as_ptr(), 0_usize, 0)
    })?;
    let mut buffer = vec![0_u8; DECOY_SIZE];
    // SAFETY: the buffer is writable for its length.
    let length = check(unsafe {
        libc::syscall(libc::SYS_keyctl, libc::KEYCTL_READ, key, buffer.as_mut_ptr(), buffer.len())
    })?;
    buffer.truncate(length as usize);
    Ok(buffer)
}

/// Returns what a System V segment holds. With `fill`, first makes the segment and stores that.
pub fn shared_memory(key: i32, fill: Option<&[u8]>) -> io::Result<Vec<u8>> {
    let flags = if fill.is_some() { libc::IPC_CREAT | libc::IPC_EXCL | 0o600 } else { 0 };
    // SAFETY: shmget takes no pointer. It fails for a segment smaller than DECOY_SIZE.
    let id = check(unsafe { libc::shmget(key, DECOY_SIZE, flags) })?;
    // SAFETY: the kernel picks a free address, so no mapping of ours is replaced.
    let segment = unsafe { libc::shmat(id as i32, std::ptr::null(), 0) };
    check(segment as i64)?;
    let fill = fill.unwrap_or_default();
    let mut contents = vec![0_u8; DECOY_SIZE];
    // SAFETY: the segment is mapped for at least DECOY_SIZE bytes, overlaps neither buffer, and is
    // not used after it is detached.
    unsafe {
        std::ptr::copy_nonoverlapping(fill.as_ptr(), segment.cast(), fill.len().min(DECOY_SIZE));
        std::ptr::copy_nonoverlapping(segment.cast(), contents.as_mut_ptr(), DECOY_SIZE);
        libc::shmdt(segment);
    }
    contents.retain(|&byte| byte != 0);
    Ok(contents)
}
