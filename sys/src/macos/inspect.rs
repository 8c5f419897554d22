//! Looking at processes.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::Pid;

use crate::check;

const PROC_PIDLISTTHREADS: i32 = 6;
/// More than the processes, threads or descriptors that are ever looked for.
const ROOM: usize = 1 << 14;

pub fn processes() -> Vec<Pid> {
    let mut pids = vec![0_i32; ROOM];
    // SAFETY: the kernel writes at most as many bytes as it is told.
    let count =
        unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.into_iter().take(count.max(0) as usize).filter_map(Pid::from_raw).collect()
}

/// A path to the program that a process runs.
pub fn program(process: Pid) -> io::Result<PathBuf> {
    let mut path = [0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the kernel writes at most as many bytes as it is told.
    match unsafe {
        libc::proc_pidpath(process.as_raw_pid(), path.as_mut_ptr().cast(), path.len() as u32)
    } {
        ..=0 => Err(io::Error::last_os_error()),
        length => Ok(OsStr::from_bytes(&path[..length as usize]).into()),
    }
}

/// The names that a process has given its threads. None survives `exec`.
pub fn thread_names(process: Pid) -> Vec<String> {
    let name = |thread| {
        // SAFETY: the structure holds only integers.
        let mut found = [unsafe { std::mem::zeroed::<libc::proc_threadinfo>() }];
        (ask(process, libc::PROC_PIDTHREADINFO, thread, &mut found) == 1).then(|| {
            let name = found[0].pth_name.iter().take_while(|byte| **byte != 0);
            name.map(|byte| char::from(*byte as u8)).collect()
        })
    };
    threads(process).into_iter().filter_map(name).collect()
}

/// A process's arguments and environment, as the kernel keeps them.
pub fn arguments(process: Pid) -> io::Result<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, process.as_raw_pid()];
    let (mut text, mut length) = (vec![0_u8; 1 << 18], 1 << 18);
    // SAFETY: the name has three parts, and the kernel writes at most `length` bytes.
    check(unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            text.as_mut_ptr().cast(),
            &mut length,
            std::ptr::null_mut(),
            0,
        )
    })?;
    text.truncate(length);
    Ok(text)
}

/// The id of a process's parent. One that has ended has none.
pub fn parent(process: Pid) -> Option<i32> {
    // SAFETY: the structure holds only integers.
    let mut found = [unsafe { std::mem::zeroed::<libc::proc_bsdinfo>() }];
    (ask(process, libc::PROC_PIDTBSDINFO, 0, &mut found) == 1).then_some(found[0].pbi_ppid as i32)
}

/// The words that a process was started with.
pub fn words(process: Pid) -> io::Result<Vec<String>> {
    // Their number comes first, and then the program's path, padded with NULs.
    let bytes = arguments(process)?;
    let (count, rest) = bytes.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
    let rest = String::from_utf8_lossy(rest);
    let words = rest.split('\0').skip(1).skip_while(|it| it.is_empty());
    Ok(words.take(u32::from_ne_bytes(*count) as usize).map(Into::into).collect())
}

/// Whether a process's sandbox would let it look up a Mach service. `None` if there is no such process.
pub fn may_look_up(process: Pid, service: &CStr) -> Option<bool> {
    const GLOBAL_NAME: c_int = 2;
    unsafe extern "C" {
        static SANDBOX_CHECK_NO_REPORT: c_int;
        fn sandbox_check(
            process: libc::pid_t,
            operation: *const c_char,
            filter: c_int,
            ...
        ) -> c_int;
    }
    // SAFETY: the static is a constant of the system's, and this filter takes one C string.
    let answer = unsafe {
        sandbox_check(
            process.as_raw_pid(),
            c"mach-lookup".as_ptr(),
            GLOBAL_NAME | SANDBOX_CHECK_NO_REPORT,
            service.as_ptr(),
        )
    };
    (answer >= 0).then_some(answer == 0)
}

pub(crate) fn threads(process: Pid) -> Vec<u64> {
    let mut threads = vec![0; 1024];
    let count = ask(process, PROC_PIDLISTTHREADS, 0, &mut threads);
    threads.truncate(count);
    threads
}

/// The numbers of this process's own.
pub(crate) fn descriptors() -> io::Result<Vec<i32>> {
    let mut open = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; ROOM];
    match ask(rustix::process::getpid(), libc::PROC_PIDLISTFDS, 0, &mut open) {
        0 | ROOM => Err(io::Error::other("cannot list them all")),
        count => Ok(open[..count].iter().map(|it| it.proc_fd).collect()),
    }
}

/// Returns how many records were filled. `T` holds only integers.
fn ask<T: Copy>(process: Pid, what: i32, of: u64, records: &mut [T]) -> usize {
    let (pid, size) = (process.as_raw_pid(), size_of_val(records) as i32);
    // SAFETY: the kernel writes at most `size` bytes, and any bytes make a valid `T`.
    let filled = unsafe { libc::proc_pidinfo(pid, what, of, records.as_mut_ptr().cast(), size) };
    filled.max(0) as usize / size_of::<T>()
}
