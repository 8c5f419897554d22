//! Looking at processes and their sockets.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::PathBuf;
use std::{fs, io};

use rustix::process::Pid;

pub fn processes() -> Vec<Pid> {
    numbered("/proc").collect()
}

pub fn threads(process: Pid) -> Vec<Pid> {
    numbered(&format!("/proc/{process}/task")).collect()
}

/// A path to the program that a process runs.
pub fn program(process: Pid) -> io::Result<PathBuf> {
    Ok(format!("/proc/{process}/exe").into())
}

/// The names that a process has given its threads. The first is left out, as it survives `exec`.
pub fn thread_names(process: Pid) -> Vec<String> {
    let threads = numbered(&format!("/proc/{process}/task")).filter(|thread| *thread != process);
    let name = |thread| fs::read_to_string(format!("/proc/{process}/task/{thread}/comm")).ok();
    threads.filter_map(name).map(|name| name.trim_end().to_owned()).collect()
}

/// A process's arguments and environment, as the kernel keeps them.
pub fn arguments(process: Pid) -> io::Result<Vec<u8>> {
    let part = |name| fs::read(format!("/proc/{process}/{name}"));
    Ok([part("cmdline")?, part("environ").unwrap_or_default()].concat())
}

/// The id of a process's parent. One that has ended has none.
pub fn parent(process: Pid) -> Option<i32> {
    let line = fs::read(format!("/proc/{process}/stat")).ok()?;
    let mut fields = str::from_utf8(line.rsplit(|it| *it == b')').next()?).ok()?.split_whitespace();
    fields.next().filter(|state| *state != "Z").and(fields.next())?.parse().ok()
}

/// The words that a process was started with.
pub fn words(process: Pid) -> io::Result<Vec<String>> {
    let text = fs::read(format!("/proc/{process}/cmdline"))?;
    Ok(String::from_utf8_lossy(&text).split_terminator('\0').map(Into::into).collect())
}

fn numbered(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// The TCP ports at which something in this network listens for connections to loopback.
pub fn listening_ports() -> BTreeSet<u16> {
    const LISTEN: &str = "0A";
    // The kernel prints each 32 bits of an address as a number in the machine's byte order.
    let is_local = |address: &str| {
        let word = |at| Some(u32::from_str_radix(address.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
        let bytes: Vec<_> = (0..address.len()).step_by(8).filter_map(word).flatten().collect();
        let four = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
        let address = four.or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
        address.is_ok_and(|it| it.to_canonical().is_loopback() || it.is_unspecified())
    };
    let port = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().take(4).collect();
        let (address, port) = fields.get(1)?.split_once(':')?;
        u16::from_str_radix(port, 16)
            .ok()
            .filter(|_| fields.get(3) == Some(&LISTEN) && is_local(address))
    };
    let tables = ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/self/net/{it}")));
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(port).collect()
}

/// Whether the process at the other end of a Unix socket is in this one's process namespace.
pub fn is_peer_beside(socket: BorrowedFd) -> bool {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` is writable for the size that is passed.
    let result = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/pid")).ok();
    result == 0 && namespace(&peer.pid.to_string()).is_some_and(|it| Some(it) == namespace("self"))
}
