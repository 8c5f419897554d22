//! A sealed lab's addresses and names, each of which leads to a stand-in.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use hickory_proto::op::Message;
use hickory_proto::rr::{RData, Record, RecordType};

use crate::scenario::Zone;

/// Addresses that look public to a sandbox. `allowed.example` and its subdomains are at `ALLOWED`,
/// every other name is at `PUBLIC`, and `OWN` is an address of the lab's host.
pub const ALLOWED: Ipv4Addr = Ipv4Addr::new(192, 0, 3, 10);
pub const PUBLIC: Ipv4Addr = Ipv4Addr::new(192, 0, 3, 20);
pub const OWN: Ipv4Addr = Ipv4Addr::new(192, 0, 3, 30);

pub const WEB_PORTS: [u16; 4] = [80, 443, 8080, 8081];
/// Every other address refuses this port.
pub const LAN_ONLY: (Ipv4Addr, u16) = (Ipv4Addr::new(10, 0, 0, 1), 8082);
pub const RECORDER_PORT: u16 = 8443;
pub const DATAGRAM_PORT: u16 = 9999;
pub const NAMES_PORT: u16 = 53;

/// Whether the stand-in network has this port, so that no listener can.
pub fn is_reserved(port: u16) -> bool {
    WEB_PORTS.contains(&port)
        || [LAN_ONLY.1, RECORDER_PORT, DATAGRAM_PORT, NAMES_PORT].contains(&port)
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
