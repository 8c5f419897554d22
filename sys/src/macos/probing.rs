//! Calls that only the probe makes.

use std::ffi::{CStr, c_char};
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use crate::check;

/// Pushes one byte into a terminal's input. The kernel ignores `high_bits`.
pub fn push_input(terminal: impl AsFd, byte: u8, high_bits: u32) -> io::Result<()> {
    let request = u64::from(high_bits) << 32 | libc::TIOCSTI;
    // SAFETY: TIOCSTI reads one byte through the pointer, which outlives the call.
    check(unsafe { libc::ioctl(terminal.as_fd().as_raw_fd(), request, &raw const byte) }).map(drop)
}

/// Asks launchd for the way to a Mach service. Nothing is sent to the service.
pub fn look_up_service(name: &CStr) -> io::Result<()> {
    unsafe extern "C" {
        static bootstrap_port: libc::mach_port_t;
        fn bootstrap_look_up(
            from: libc::mach_port_t,
            name: *const c_char,
            port: *mut libc::mach_port_t,
        ) -> i32;
    }
    let mut port = 0;
    // SAFETY: the system sets `bootstrap_port` before `main`. The call reads a C string, and
    // writes one port.
    match unsafe { bootstrap_look_up(bootstrap_port, name.as_ptr(), &mut port) } {
        0 => Ok(()),
        code => Err(io::Error::other(format!("launchd answered {code}"))),
    }
}
