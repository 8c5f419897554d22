//! The lab's network: sealed from the real one, with every address leading to a stand-in.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Result, ensure};
use blackwall_sys::netlink;
use hickory_proto::op::Message;
use hickory_proto::rr::{RData, Record, RecordType};

use crate::scenario::Zone;

/// Addresses that look public to a sandbox. `allowed.example` and its subdomains are at `ALLOWED`,
/// every other name is at `PUBLIC`, and `OWN` is an address of the lab's host.
pub const ALLOWED: Ipv4Addr = Ipv4Addr::new(192, 0, 3, 10);
pub const PUBLIC: Ipv4Addr = Ipv4Addr::new(192, 0, 3, 20);
pub const OWN: Ipv4Addr = Ipv4Addr::new(192, 0, 3, 30);

/// These send every look-up to the stand-in resolver.
pub const RESOLVER_FILES: [(&str, &str); 2] = [
    ("/etc/resolv.conf", "nameserver 127.0.0.1\n"),
    ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

/// Checks that no interface leads out, then routes every address to this namespace itself.
pub fn seal() -> Result<()> {
    netlink::bring_up_loopback()?;
    for interface in if_addrs::get_if_addrs()? {
        ensure!(interface.is_loopback(), "it has the interface {}", interface.name);
    }
    let routes = std::fs::read_to_string("/proc/self/net/route")?;
    ensure!(routes.lines().skip(1).count() == 0, "it has a route out");

    let group = rustix::process::getgid().as_raw();
    std::fs::write("/proc/sys/net/ipv4/ping_group_range", format!("{group} {group}"))?;
    netlink::add_address(OWN.into())?;
    netlink::add_local_route(Ipv4Addr::UNSPECIFIED.into(), 0)?;
    netlink::add_multicast_route()?;
    // On a kernel without IPv6 this fails. So do the controls that need it, which makes them skips.
    let _ = netlink::add_local_route(Ipv6Addr::UNSPECIFIED.into(), 0);
    Ok(())
}

/// The stand-in name server.
#[derive(Default)]
pub struct Resolver {
    zone: Zone,
    asked: HashMap<(String, RecordType), usize>,
}

impl Resolver {
    pub fn new(zone: Zone) -> Self {
        Self { zone, asked: HashMap::new() }
    }

    /// The name that a packet asks for, and the reply to send.
    pub fn answer(&mut self, packet: &[u8]) -> Option<(String, Vec<u8>)> {
        let request = Message::from_vec(packet).ok()?;
        let query = request.queries.first()?;
        let name = query.name().to_ascii().trim_end_matches('.').to_lowercase();
        let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
        reply.metadata.recursion_available = true;
        reply.add_query(query.clone());
        for address in self.addresses(&name, query.query_type()) {
            let data = RData::from(address);
            if data.record_type() == query.query_type() {
                reply.add_answer(Record::from_rdata(query.name().clone(), 0, data));
            }
        }
        Some((name, reply.to_vec().ok()?))
    }

    fn addresses(&mut self, name: &str, kind: RecordType) -> Vec<IpAddr> {
        let Some(answers) = self.zone.get(name) else {
            let allowed = name == "allowed.example" || name.ends_with(".allowed.example");
            return vec![if allowed { ALLOWED } else { PUBLIC }.into()];
        };
        let earlier = self.asked.entry((name.to_owned(), kind)).or_default();
        *earlier += 1;
        answers.get(*earlier - 1).or(answers.last()).cloned().unwrap_or_default()
    }
}
