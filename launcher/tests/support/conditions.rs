//! Facts about a host that explain why a scenario cannot pass there, or a defence cannot be proved.
//!
//! Each is asked of the kernel directly, so an audit cannot excuse itself. The catalogue's tests and
//! the mutant proofs both use this file.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Condition {
    NotRoot,
    LandlockBelow(u32),
    /// This user can write to no control group.
    NoWritableCgroup,
    /// The kernel keeps BPF from a process that is only privileged in a user namespace.
    BpfRestricted,
    /// The kernel keeps its log from such a process.
    KernelLogRestricted,
    /// The kernel keeps performance counters from such a process, or has none.
    PerfRestricted,
    NoX32,
    /// The processor is no x86, so there are no i386 calls.
    NoI386,
    NoIoUring,
    NoUserfaultfd,
    NoVsock,
    NoCryptoSockets,
}

impl Condition {
    #[cfg(target_os = "linux")]
    pub fn holds(self) -> bool {
        use blackwall_sys::{interfaces, namespaces};
        use rustix::net::{AddressFamily, SocketType, socket};

        const AF_ALG: AddressFamily = AddressFamily::from_raw(38);
        let setting = |name: &str| {
            std::fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse::<i32>().ok()
        };
        match self {
            Self::NotRoot => !rustix::process::geteuid().is_root(),
            Self::LandlockBelow(version) => namespaces::landlock_version() < version,
            Self::NoWritableCgroup => std::process::Command::new("find")
                .args(["/sys/fs/cgroup", "-name", "cgroup.procs", "-writable", "-print", "-quit"])
                .output()
                .is_ok_and(|output| output.stdout.is_empty()),
            Self::BpfRestricted => setting("kernel/unprivileged_bpf_disabled") != Some(0),
            Self::KernelLogRestricted => setting("kernel/dmesg_restrict") == Some(1),
            Self::PerfRestricted => setting("kernel/perf_event_paranoid").is_none_or(|it| it > 2),
            Self::NoX32 => interfaces::x32().is_err(),
            Self::NoI386 => !cfg!(target_arch = "x86_64"),
            Self::NoIoUring => {
                setting("kernel/io_uring_disabled") > Some(0) || interfaces::io_uring().is_err()
            }
            Self::NoUserfaultfd => interfaces::userfaultfd().is_err(),
            Self::NoVsock => socket(AddressFamily::VSOCK, SocketType::STREAM, None).is_err(),
            Self::NoCryptoSockets => socket(AF_ALG, SocketType::SEQPACKET, None).is_err(),
        }
    }

    /// The other conditions describe Linux kernels, so they excuse nothing elsewhere.
    #[cfg(not(target_os = "linux"))]
    pub fn holds(self) -> bool {
        matches!(self, Self::NotRoot) && !rustix::process::geteuid().is_root()
    }
}
