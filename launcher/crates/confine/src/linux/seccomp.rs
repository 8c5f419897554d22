//! The system calls that could undo the sandbox, or reach what namespaces do not divide.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

use super::landlock::Role;

const MOUNTS: [i64; 11] = [
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_setns,
];
/// The user's keys, which no namespace hides.
const KEYRING: [i64; 3] = [libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl];
const KERNEL: [i64; 4] =
    [libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd, libc::SYS_syslog];
/// A filter cannot see what these are asked to do. Programs fall back to older calls without them.
const OPAQUE: [i64; 4] = [
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];
/// These type into the terminal, or change what it is.
const TERMINAL_REQUESTS: [libc::Ioctl; 3] = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD];
/// The network namespace holds these. Others, such as vsock, reach past it.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// Landlock keeps signals inside the sandbox from this version on.
const SCOPES_SIGNALS: u32 = 6;
const F_SETSIG: u64 = 10;

pub fn restrict(role: Role) -> Result<()> {
    // The kernel reads only the low half of these arguments, so only that is compared.
    let argument = |index, test, value| SeccompCondition::new(index, Dword, test, value);
    let mut refused = always(MOUNTS.into_iter().chain(KEYRING).chain(KERNEL));
    let new_user = libc::CLONE_NEWUSER as u64;
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        refused.insert(
            call,
            vec![SeccompRule::new(vec![argument(0, MaskedEq(new_user), new_user)?])?],
        );
    }
    // The kernel lets a user change the limits of any of their processes, even the init's.
    refused.insert(libc::SYS_prlimit64, vec![SeccompRule::new(vec![argument(0, Eq, 1)?])?]);
    let requests =
        TERMINAL_REQUESTS.map(|request| SeccompRule::new(vec![argument(1, Eq, request as _)?]));
    refused.insert(libc::SYS_ioctl, requests.into_iter().collect::<Result<_, _>>()?);
    let families = SOCKET_FAMILIES.map(|family| argument(0, Ne, family as u64));
    refused.insert(
        libc::SYS_socket,
        vec![SeccompRule::new(families.into_iter().collect::<Result<_, _>>()?)?],
    );

    // A terminal in O_ASYNC mode signals its foreground group, which may be the user's shell.
    let mut controls = vec![SeccompRule::new(vec![argument(1, Eq, F_SETSIG)?])?];
    if super::landlock::version() < SCOPES_SIGNALS || role == Role::Guest {
        let (set_flags, flag) = (libc::F_SETFL as u64, libc::O_ASYNC as u64);
        controls.push(SeccompRule::new(vec![
            argument(1, Eq, set_flags)?,
            argument(2, MaskedEq(flag), flag)?,
        ])?);
        // nginx does not start if this fails, and does well without the signal.
        let request = SeccompRule::new(vec![argument(1, Eq, libc::FIOASYNC as _)?])?;
        seccompiler::apply_filter(&answer_with(0, [(libc::SYS_ioctl, vec![request])].into())?)?;
    }
    refused.insert(libc::SYS_fcntl, controls);

    seccompiler::apply_filter(&[absent_calls(), compile(refused)?].concat())?;
    Ok(())
}

fn always(calls: impl Iterator<Item = i64>) -> BTreeMap<i64, Vec<SeccompRule>> {
    calls.map(|call| (call, Vec::new())).collect()
}

/// The compiled filter also ends a process that calls through another architecture's table.
fn compile(refused: BTreeMap<i64, Vec<SeccompRule>>) -> Result<BpfProgram> {
    answer_with(libc::EPERM, refused)
}

/// A filter that returns `errno` for these calls, and does not make them.
fn answer_with(errno: i32, calls: BTreeMap<i64, Vec<SeccompRule>>) -> Result<BpfProgram> {
    let (answer, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH);
    Ok(SeccompFilter::new(calls, SeccompAction::Allow, answer, architecture.try_into()?)?
        .try_into()?)
}

/// Answers "no such call" for the opaque calls, and for x32, whose numbers have a high bit set.
/// seccompiler has one answer for a filter, and cannot compare a call's number with a range.
fn absent_calls() -> BpfProgram {
    const X32: u32 = 0x4000_0000;
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let absent = step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0);
    let mut program = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (test, number) in
        OPAQUE.map(|call| (libc::BPF_JEQ, call as u32)).into_iter().chain([(libc::BPF_JGE, X32)])
    {
        program.extend([step(libc::BPF_JMP | test, number, 1), absent.clone()]);
    }
    program
}
