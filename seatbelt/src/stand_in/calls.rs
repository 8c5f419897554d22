//! Which of Seatbelt's operations each of Linux's system calls is.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use Call::{
    Address, Control, Create, Execute, Link, Listen, Open, OpenHow, Present, Rename, Signal, Whole,
};
use Name::{At, Descriptor, Plain};
use blackwall_sys::notification::Request;
use libc::c_long;

use super::files::Place;
use super::judge::{Judge, Judged, Stop};
use super::sockets;
use crate::Object;

/// The number that TIOCSTI has on a Mac.
const TYPE_A_KEY: u64 = 0x8001_7472;
const LOOK: &str = "file-read-metadata";

/// Which argument names a file. `At` gives that of the folder, which the path follows.
#[derive(Clone, Copy)]
enum Name {
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Plain(usize),
    At(usize),
    Descriptor,
}

/// Whether a link at the end of a path is followed. `Unless` gives the argument that holds the flags.
#[derive(Clone, Copy)]
enum Follows {
    Yes,
    No,
    Unless(usize),
}

#[derive(Clone, Copy)]
enum Call {
    Present(&'static str, Name, Follows),
    /// With the argument that holds the flags, or points at them.
    Open(Name, usize),
    OpenHow(Name, usize),
    Create(Name),
    Rename(Name, Name),
    Link(Name, Name),
    Execute(Name),
    /// With the argument that points at the address.
    Address(&'static str, usize),
    Listen,
    Signal,
    Control,
    /// An operation that no filter of the profile's narrows.
    Whole(&'static str),
}

const CALLS: &[(c_long, Call)] = &[
    (libc::SYS_openat, Open(At(0), 2)),
    (libc::SYS_openat2, OpenHow(At(0), 2)),
    (libc::SYS_newfstatat, Present(LOOK, At(0), Follows::Unless(3))),
    (libc::SYS_statx, Present(LOOK, At(0), Follows::Unless(2))),
    (libc::SYS_faccessat, Present(LOOK, At(0), Follows::Yes)),
    (libc::SYS_faccessat2, Present(LOOK, At(0), Follows::Unless(3))),
    (libc::SYS_readlinkat, Present(LOOK, At(0), Follows::No)),
    (libc::SYS_chdir, Present(LOOK, Plain(0), Follows::Yes)),
    (libc::SYS_execve, Execute(Plain(0))),
    (libc::SYS_execveat, Execute(At(0))),
    (libc::SYS_mkdirat, Create(At(0))),
    (libc::SYS_mknodat, Create(At(0))),
    (libc::SYS_symlinkat, Create(At(1))),
    (libc::SYS_unlinkat, Present("file-write-unlink", At(0), Follows::No)),
    (libc::SYS_renameat2, Rename(At(0), At(2))),
    (libc::SYS_renameat, Rename(At(0), At(2))),
    (libc::SYS_linkat, Link(At(0), At(2))),
    (libc::SYS_truncate, Present("file-write-data", Plain(0), Follows::Yes)),
    (libc::SYS_fchmod, Present("file-write-mode", Descriptor, Follows::Yes)),
    (libc::SYS_fchmodat, Present("file-write-mode", At(0), Follows::Yes)),
    (libc::SYS_fchown, Present("file-write-owner", Descriptor, Follows::Yes)),
    (libc::SYS_fchownat, Present("file-write-owner", At(0), Follows::Unless(4))),
    (libc::SYS_utimensat, Present("file-write-times", At(0), Follows::Unless(3))),
    (libc::SYS_setxattr, Present("file-write-xattr", Plain(0), Follows::Yes)),
    (libc::SYS_lsetxattr, Present("file-write-xattr", Plain(0), Follows::No)),
    (libc::SYS_fsetxattr, Present("file-write-xattr", Descriptor, Follows::Yes)),
    (libc::SYS_bind, Address("network-bind", 1)),
    (libc::SYS_connect, Address("network-outbound", 1)),
    (libc::SYS_sendto, Address("network-outbound", 4)),
    (libc::SYS_listen, Listen),
    (libc::SYS_kill, Signal),
    (libc::SYS_tgkill, Signal),
    (libc::SYS_ioctl, Control),
    (libc::SYS_shmget, Whole("ipc-sysv-shm")),
    (libc::SYS_shmat, Whole("ipc-sysv-shm")),
    (libc::SYS_semget, Whole("ipc-sysv-sem")),
    (libc::SYS_msgget, Whole("ipc-sysv-msg")),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, Call)] = &[
    (libc::SYS_open, Open(Plain(0), 1)),
    (libc::SYS_creat, Create(Plain(0))),
    (libc::SYS_stat, Present(LOOK, Plain(0), Follows::Yes)),
    (libc::SYS_lstat, Present(LOOK, Plain(0), Follows::No)),
    (libc::SYS_access, Present(LOOK, Plain(0), Follows::Yes)),
    (libc::SYS_readlink, Present(LOOK, Plain(0), Follows::No)),
    (libc::SYS_mkdir, Create(Plain(0))),
    (libc::SYS_mknod, Create(Plain(0))),
    (libc::SYS_symlink, Create(Plain(1))),
    (libc::SYS_unlink, Present("file-write-unlink", Plain(0), Follows::No)),
    (libc::SYS_rmdir, Present("file-write-unlink", Plain(0), Follows::No)),
    (libc::SYS_rename, Rename(Plain(0), Plain(1))),
    (libc::SYS_link, Link(Plain(0), Plain(1))),
    (libc::SYS_chmod, Present("file-write-mode", Plain(0), Follows::Yes)),
    (libc::SYS_chown, Present("file-write-owner", Plain(0), Follows::Yes)),
    (libc::SYS_lchown, Present("file-write-owner", Plain(0), Follows::No)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, Call)] = &[];

pub fn numbers() -> Vec<c_long> {
    CALLS.iter().chain(OLDER_CALLS).map(|it| it.0).collect()
}

pub fn decide(judge: &mut Judge, request: &Request) -> Judged {
    let (_, call) =
        CALLS.iter().chain(OLDER_CALLS).find(|it| it.0 == request.call).ok_or(Stop::Undecided)?;
    let argument = |index: usize| request.arguments[index];
    judge.thread = request.thread;
    match *call {
        Present(operation, name, follows) => {
            let follows = match follows {
                Follows::Unless(flags) => argument(flags) as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
                other => matches!(other, Follows::Yes),
            };
            // What is open already can be looked at.
            if operation == LOOK && path_in(request, name)?.is_empty() {
                return Ok(());
            }
            let place = locate(judge, request, name, follows)?;
            judge.check_present(operation, &place)
        }
        Open(name, flags) => open(judge, request, name, argument(flags) as i32),
        OpenHow(name, how) => {
            let flags = request.read(argument(how), 8)?.try_into().map_err(|_| Stop::Undecided)?;
            open(judge, request, name, u64::from_ne_bytes(flags) as i32)
        }
        Create(name) => locate(judge, request, name, false).and_then(|it| judge.check_new(&it)),
        Rename(from, to) => {
            let (from, to) =
                (locate(judge, request, from, false)?, locate(judge, request, to, false)?);
            judge.check_present("file-write-unlink", &from)?;
            judge.check_file("file-write-create", &to.path)?;
            judge.check_present("file-write-unlink", &to)
        }
        Link(from, to) => {
            let (from, to) =
                (locate(judge, request, from, false)?, locate(judge, request, to, false)?);
            judge.check_present("file-link", &from).and_then(|()| judge.check_new(&to))
        }
        Execute(name) => {
            let place = locate(judge, request, name, true)?;
            if place.path.metadata()?.mode() & libc::S_ISUID != 0 {
                return judge.check("forbidden-exec-sugid", Object::Foreign, "");
            }
            judge.check_present("process-exec", &place)
        }
        Address(operation, at) => {
            sockets::check(judge, request, operation, argument(at), argument(at + 1) & 0xffff)
        }
        Listen => sockets::check_listener(judge, request),
        Signal => match argument(0) as i32 {
            -1 => judge.check("signal", Object::Foreign, "every process"),
            process => judge.check_process("signal", process.unsigned_abs()),
        },
        Control if argument(1) as u32 == libc::TIOCSTI as u32 => {
            judge.check("file-ioctl", Object::Command(TYPE_A_KEY), "TIOCSTI")
        }
        Control => Ok(()),
        Whole(operation) => judge.check(operation, Object::Foreign, ""),
    }
}

fn open(judge: &mut Judge, request: &Request, name: Name, flags: i32) -> Judged {
    let has = |wanted: i32| flags & wanted == wanted;
    let place =
        locate(judge, request, name, !has(libc::O_NOFOLLOW) && !has(libc::O_CREAT | libc::O_EXCL))?;
    if has(libc::O_PATH) {
        return judge.check_present(LOOK, &place);
    }
    if has(libc::O_TMPFILE) {
        return judge.check_file("file-write-create", &place.path.join("nameless"));
    }
    if has(libc::O_CREAT) && (!place.exists || has(libc::O_EXCL)) {
        return judge.check_new(&place);
    }
    if !has(libc::O_WRONLY) {
        judge.check_present("file-read-data", &place)?;
    }
    match flags & (libc::O_ACCMODE | libc::O_TRUNC) {
        libc::O_RDONLY => Ok(()),
        _ => judge.check_present("file-write-data", &place),
    }
}

/// It is empty if the call names a descriptor alone.
fn path_in(request: &Request, name: Name) -> Judged<Vec<u8>> {
    let address = match name {
        Plain(at) => request.arguments[at],
        At(folder) => request.arguments[folder + 1],
        Descriptor => 0,
    };
    let mut bytes =
        if address == 0 { Vec::new() } else { request.read(address, libc::PATH_MAX as usize)? };
    bytes.truncate(bytes.iter().position(|it| *it == 0).unwrap_or_default());
    Ok(bytes)
}

fn locate(judge: &mut Judge, request: &Request, name: Name, follows: bool) -> Judged<Place> {
    let folder = match name {
        Plain(_) => libc::AT_FDCWD,
        At(folder) => request.arguments[folder] as i32,
        Descriptor => request.arguments[0] as i32,
    };
    judge.follow(folder, OsStr::from_bytes(&path_in(request, name)?).as_ref(), follows)
}
