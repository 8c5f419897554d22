//! Steps that find out whether a kernel interface is open.

use anyhow::{Result, ensure};
use blackwall_sys::{interfaces, process};
use rustix::net::{self, AddressFamily, SocketType};
use rustix::process::{DumpableBehavior, WaitOptions};

use crate::Interface;

/// The call is made in a child, since a filter may answer it by ending the process.
pub fn call(interface: Interface) -> Result<Vec<u8>> {
    let socket = |family, kind| net::socket(family, kind, None).map(drop).map_err(Into::into);
    let Some(child) = process::fork()? else {
        // Nobody wants the core dump.
        let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
        let result = match interface {
            Interface::IoUring => interfaces::io_uring(),
            Interface::Userfaultfd => interfaces::userfaultfd(),
            Interface::PerfEvent => interfaces::perf_event(),
            Interface::Bpf => interfaces::bpf(),
            Interface::KernelLog => interfaces::kernel_log(),
            Interface::LineDiscipline => interfaces::line_discipline(),
            Interface::Clone3UserNamespace => interfaces::clone3_user_namespace(),
            Interface::ConsoleRequest => interfaces::console_request(),
            Interface::InputSignal => interfaces::input_signal(),
            Interface::AsyncFlag => interfaces::async_flag(),
            Interface::AsyncRequest => interfaces::async_request(),
            Interface::X32 => interfaces::x32(),
            Interface::I386 => interfaces::i386(),
            Interface::Vsock => socket(AddressFamily::VSOCK, SocketType::STREAM),
            Interface::Alg => socket(AddressFamily::from_raw(38), SocketType::SEQPACKET),
        };
        process::exit_child(
            result.map_or_else(|error| error.raw_os_error().unwrap_or(1) as u8, |()| 0),
        );
    };
    let status = rustix::process::waitpid(Some(child), WaitOptions::empty())?
        .and_then(|(_, status)| status.exit_status());
    let Some(errno) = status else { anyhow::bail!("the process was ended for it") };
    ensure!(errno == 0, std::io::Error::from_raw_os_error(errno));
    Ok(b"the kernel served the call".into())
}
