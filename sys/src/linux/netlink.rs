//! The few routing requests that set up the loopback interface of a new network namespace.

use std::io;
use std::net::IpAddr;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

/// The kernel gives `lo` this index in every namespace.
const LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();
const HEADER: usize = 16;

pub fn bring_up_loopback() -> io::Result<()> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    // struct ifinfomsg: family and type, index, flags, the flags to change.
    request(libc::RTM_NEWLINK, 0, &[[0; 4], LOOPBACK, up, up].concat())
}

/// Makes `address` one of this host's own.
pub fn add_address(address: IpAddr) -> io::Result<()> {
    let (family, octets) = encode(address);
    // struct ifaddrmsg: family, prefix length, flags, scope, index.
    let head = [family, octets.len() as u8 * 8, libc::IFA_F_NODAD as u8, 0];
    let body = [&head[..], &LOOPBACK, &attribute(libc::IFA_LOCAL, &octets)].concat();
    request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &body)
}

/// Delivers a whole range to local listeners, without making its addresses this host's own.
pub fn add_local_route(network: IpAddr, prefix: u8) -> io::Result<()> {
    add_route(network, prefix, libc::RT_SCOPE_HOST, libc::RTN_LOCAL)
}

/// Sends IPv4 multicast out on the loopback interface.
pub fn add_multicast_route() -> io::Result<()> {
    add_route([224, 0, 0, 0].into(), 4, libc::RT_SCOPE_LINK, libc::RTN_UNICAST)
}

fn add_route(network: IpAddr, prefix: u8, scope: u8, kind: u8) -> io::Result<()> {
    let (family, octets) = encode(network);
    // struct rtmsg: family, prefix lengths, TOS, table, protocol, scope, type, flags.
    let head = [family, prefix, 0, 0, libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT];
    let kind = [scope, kind, 0, 0, 0, 0];
    let to = [attribute(libc::RTA_DST, &octets), attribute(libc::RTA_OIF, &LOOPBACK)].concat();
    request(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &[&head[..], &kind, &to].concat())
}

fn encode(address: IpAddr) -> (u8, Vec<u8>) {
    match address {
        IpAddr::V4(address) => (libc::AF_INET as u8, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6 as u8, address.octets().to_vec()),
    }
}

/// Every value here is a multiple of four bytes long, so none needs padding.
fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat()
}

fn request(kind: u16, flags: i32, body: &[u8]) -> io::Result<()> {
    let socket =
        net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let flags = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK | flags) as u16).to_ne_bytes();
    let message = [&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], body].concat();
    net::send(&socket, &message, SendFlags::empty())?;

    let mut reply = [0; 256];
    net::recv(&socket, &mut reply, RecvFlags::empty())?;
    match i32::from_ne_bytes([0, 1, 2, 3].map(|byte| reply[HEADER + byte])) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
