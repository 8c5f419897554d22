//! Judging the address that a socket binds, listens at or reaches.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use blackwall_sys::notification::Request;
use rustix::net::{SocketType, getsockname, sockopt};

use super::judge::{Judge, Judged, Stop};
use crate::Object;

/// `address` and `length` are as the call has them.
pub fn check(
    judge: &mut Judge,
    request: &Request,
    operation: &str,
    address: u64,
    length: u64,
) -> Judged {
    let bytes = request.read(address, length.min(128) as usize)?;
    let (family, rest) = bytes.split_first_chunk().ok_or(Stop::Undecided)?;
    let (port, address): (_, IpAddr) = match (u16::from_ne_bytes(*family).into(), rest) {
        (libc::AF_UNIX, [0, ..]) => {
            return judge.check(operation, Object::Elsewhere, "an abstract socket");
        }
        (libc::AF_UNIX, path) => {
            let path = OsStr::from_bytes(path.split(|it| *it == 0).next().unwrap_or_default());
            let place = judge.follow(libc::AT_FDCWD, path.as_ref(), true)?;
            match operation {
                "network-bind" => judge.check_new(&place)?,
                _ if place.exists => {}
                _ => return Err(Stop::Undecided),
            }
            return judge.check(operation, Object::Socket(&place.path), place.path.display());
        }
        (libc::AF_INET, &[high, low, a, b, c, d, ..]) => ([high, low], [a, b, c, d].into()),
        (libc::AF_INET6, &[high, low, _, _, _, _, ref address @ ..]) => {
            ([high, low], (*address.first_chunk::<16>().ok_or(Stop::Undecided)?).into())
        }
        _ => return Err(Stop::Undecided),
    };
    check_address(
        judge,
        &socket_of(request)?,
        operation,
        SocketAddr::new(address, u16::from_be_bytes(port)),
    )
}

/// Seatbelt judges a listener by its own address, so it cannot tell where a connection comes from.
pub fn check_listener(judge: &Judge, request: &Request) -> Judged {
    let socket = socket_of(request)?;
    let address =
        getsockname(&socket).ok().and_then(|it| it.try_into().ok()).ok_or(Stop::Undecided)?;
    check_address(judge, &socket, "network-inbound", address)
}

/// `localhost` does not cover an IPv4 address that is written as an IPv6 one.
fn check_address(judge: &Judge, socket: &OwnedFd, operation: &str, at: SocketAddr) -> Judged {
    let is_outbound = operation == "network-outbound";
    let is_local = at.ip().is_loopback()
        || at.ip().is_unspecified()
        || !is_outbound && at.ip() == at.ip().to_canonical();
    let is_tcp = sockopt::socket_type(socket) == Ok(SocketType::STREAM);
    let object = if is_local && is_tcp { Object::LocalPort(at.port()) } else { Object::Elsewhere };
    judge.check(
        operation,
        object,
        format!("{}:*:{}", if is_outbound { "remote" } else { "local" }, at.port()),
    )
}

fn socket_of(request: &Request) -> Judged<OwnedFd> {
    Ok(request.descriptor(request.arguments[0] as i32)?)
}
