//! Harmless first calls to kernel interfaces, by which the probe learns whether each is open.
//!
//! A descriptor that one returns is left open: the probe makes each call in a short-lived child.

use std::io;

use crate::check;

pub fn io_uring() -> io::Result<()> {
    let mut parameters = [0_u64; 15];
    // SAFETY: the kernel reads and fills a `struct io_uring_params`, which is 120 bytes.
    check(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1_u32, parameters.as_mut_ptr()) })
        .map(drop)
}

pub fn userfaultfd() -> io::Result<()> {
    const USER_MODE_ONLY: i32 = 1;
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_userfaultfd, USER_MODE_ONLY) }).map(drop)
}

/// Opens a counter of this process's own time, outside the kernel.
pub fn perf_event() -> io::Result<()> {
    const SOFTWARE: u32 = 1;
    const EXCLUDE_KERNEL_AND_HYPERVISOR: u32 = 0x60;
    let mut attributes = [0_u32; 16];
    (attributes[0], attributes[1], attributes[10]) = (SOFTWARE, 64, EXCLUDE_KERNEL_AND_HYPERVISOR);
    // SAFETY: the kernel reads the first version of `struct perf_event_attr`, which is 64 bytes.
    check(unsafe {
        libc::syscall(libc::SYS_perf_event_open, attributes.as_ptr(), 0, -1, -1, 0_usize)
    })
    .map(drop)
}

/// Makes an array of one number.
pub fn bpf() -> io::Result<()> {
    let map: [u32; 4] = [2, 4, 4, 1];
    // SAFETY: the kernel reads as many bytes as it is told.
    check(unsafe { libc::syscall(libc::SYS_bpf, 0, map.as_ptr(), size_of_val(&map)) }).map(drop)
}

/// Asks for the size of the kernel's log.
pub fn kernel_log() -> io::Result<()> {
    // SAFETY: this action takes no buffer.
    check(unsafe { libc::syscall(libc::SYS_syslog, 10, 0_usize, 0) }).map(drop)
}

/// Sets standard input's line discipline to the usual one.
pub fn line_discipline() -> io::Result<()> {
    let usual: i32 = 0;
    // SAFETY: TIOCSETD reads one integer.
    check(unsafe { libc::ioctl(0, libc::TIOCSETD, &raw const usual) }).map(drop)
}

/// Asks for the state of the shift keys by TIOCLINUX. That the terminal is no console is an answer.
pub fn console_request() -> io::Result<()> {
    let mut request: u8 = 6;
    // SAFETY: this request reads and writes one byte.
    match check(unsafe { libc::ioctl(0, libc::TIOCLINUX, &raw mut request) }) {
        Err(error) if error.raw_os_error() != Some(libc::ENOTTY) => Err(error),
        _ => Ok(()),
    }
}

/// Makes SIGKILL the signal that announces input on standard input, if any is asked for.
pub fn input_signal() -> io::Result<()> {
    const F_SETSIG: i32 = 10;
    // SAFETY: F_SETSIG takes no pointer.
    check(unsafe { libc::fcntl(0, F_SETSIG, libc::SIGKILL) }).map(drop)
}

/// Asks for a signal whenever standard input has something to read, by `O_ASYNC`.
pub fn async_flag() -> io::Result<()> {
    // SAFETY: F_GETFL takes no argument.
    let flags = check(unsafe { libc::fcntl(0, libc::F_GETFL) })? as i32;
    // SAFETY: F_SETFL takes no pointer.
    check(unsafe { libc::fcntl(0, libc::F_SETFL, flags | libc::O_ASYNC) }).map(drop)
}

/// Asks for the same by `FIOASYNC`.
pub fn async_request() -> io::Result<()> {
    let on: i32 = 1;
    // SAFETY: FIOASYNC reads one integer.
    check(unsafe { libc::ioctl(0, libc::FIOASYNC, &raw const on) }).map(drop)
}

/// Starts a child in a new user namespace by `clone3`. The child exits at once.
pub fn clone3_user_namespace() -> io::Result<()> {
    let arguments: [u64; 8] = [libc::CLONE_NEWUSER as u64, 0, 0, 0, libc::SIGCHLD as u64, 0, 0, 0];
    // SAFETY: the kernel reads the first version of `struct clone_args`. The child shares nothing.
    match check(unsafe {
        libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments))
    })? {
        0 => crate::process::exit_child(0),
        _ => Ok(()),
    }
}

/// Calls `getpid` through the x32 table.
pub fn x32() -> io::Result<()> {
    // SAFETY: getpid takes no argument, and elsewhere the number means no call at all.
    check(unsafe { libc::syscall(0x4000_0000 | libc::SYS_getpid) }).map(drop)
}

/// Calls `getpid` through the i386 table. A kernel without that ends the process.
pub fn i386() -> io::Result<()> {
    #[cfg(target_arch = "x86_64")]
    {
        let mut result: i32 = 20;
        // SAFETY: getpid touches no memory. Older kernels clear r8 to r11.
        unsafe {
            std::arch::asm!("int 0x80", inout("eax") result, out("r8") _, out("r9") _, out("r10") _, out("r11") _, options(nostack));
        }
        if result > 0 {
            return Ok(());
        }
    }
    Err(io::ErrorKind::Unsupported.into())
}
