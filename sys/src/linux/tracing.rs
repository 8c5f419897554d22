//! Holding a thread still as its tracer. Unlike a stop by signal, SIGCONT does not end that.

use std::io;
use std::mem::MaybeUninit;

use rustix::process::Pid;

use crate::check;

/// Becomes the thread's tracer, and makes it stop before it runs any more of its own code.
pub fn hold(thread: Pid) -> io::Result<()> {
    request(libc::PTRACE_SEIZE.into(), thread, 0)?;
    request(libc::PTRACE_INTERRUPT.into(), thread, 0)
}

/// Lets a thread go that has stopped for [`hold`], with any signal that it was about to get.
pub fn release(thread: Pid) -> io::Result<()> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: the kernel writes one siginfo_t through the pointer, and all zeros is a valid one.
    let info = unsafe {
        let id = thread.as_raw_pid();
        check(libc::syscall(
            libc::SYS_ptrace,
            libc::PTRACE_GETSIGINFO,
            id,
            0_usize,
            info.as_mut_ptr(),
        ))?;
        info.assume_init()
    };
    let is_our_stop = info.si_code >> 8 == libc::PTRACE_EVENT_STOP;
    request(libc::PTRACE_DETACH.into(), thread, if is_our_stop { 0 } else { info.si_signo })
}

fn request(request: i64, thread: Pid, data: i32) -> io::Result<()> {
    // SAFETY: none of the requests that this file makes here takes a pointer.
    check(unsafe {
        libc::syscall(libc::SYS_ptrace, request, thread.as_raw_pid(), 0_usize, data as usize)
    })
    .map(drop)
}
