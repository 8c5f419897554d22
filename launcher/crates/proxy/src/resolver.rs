//! The resolver inside, for programs that know of no proxy. It looks nothing up.
//!
//! An allowed name gets a made-up address, at which the proxy then listens. The name is looked up
//! outside only when something connects there, and by the same rules as any other request.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Mutex;

use blackwall_plan::MADE_UP_ADDRESSES;
use blackwall_policy::Destination;
use hickory_proto::op::{Message, MessageType, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use tokio::net::UdpSocket;

use super::ListenerKind;
use super::connection::{Context, accept};

const NAME_LIMIT: usize = 1024;
const BACKLOG: u32 = 4096;

#[derive(Default)]
pub struct Resolver(Mutex<Table>);

#[derive(Default)]
struct Table {
    addresses: HashMap<String, Ipv4Addr>,
    names: HashMap<IpAddr, String>,
    listening: HashSet<SocketAddr>,
}

impl Resolver {
    pub fn name_for(&self, destination: Destination) -> Destination {
        let Destination::Address(address) = &destination else { return destination };
        let name = self.0.lock().expect("no holder panics").names.get(address).cloned();
        name.map_or(destination, Destination::Name)
    }

    /// The name's address, with a listener at each of `ports`. `None` past the limit.
    fn admit(&self, name: &str, ports: &[u16], context: &Context) -> Option<Ipv4Addr> {
        let mut table = self.0.lock().expect("no holder panics");
        let next = (table.names.len() < NAME_LIMIT).then(|| {
            Ipv4Addr::from_bits(MADE_UP_ADDRESSES.0.to_bits() + 1 + table.names.len() as u32)
        });
        let address = table.addresses.get(name).copied().or(next)?;
        table.addresses.insert(name.to_owned(), address);
        table.names.insert(address.into(), name.to_owned());
        for at in ports.iter().map(|port| SocketAddr::from((address, *port))) {
            let listen = || {
                let socket = context.socket_inside(at)?;
                socket.bind(at)?;
                socket.listen(BACKLOG)
            };
            // A server inside may have that port at every address. It then gets the connection.
            if !table.listening.contains(&at)
                && let Ok(listener) = listen()
            {
                table.listening.insert(at);
                tokio::spawn(accept(listener, ListenerKind::Outbound, context.clone()));
            }
        }
        Some(address)
    }
}

pub async fn serve(socket: UdpSocket, context: Context) -> io::Result<()> {
    let (mut stop, mut packet) = (context.stop.clone(), [0; 1232]);
    loop {
        let received = tokio::select! {
            _ = stop.changed() => return Ok(()),
            received = socket.recv_from(&mut packet) => received,
        };
        let Ok((length, from)) = received else { continue };
        if let Some(reply) = answer(&packet[..length], &context) {
            // An asker that has gone needs no answer.
            let _ = socket.send_to(&reply, from).await;
        }
    }
}

fn answer(packet: &[u8], context: &Context) -> Option<Vec<u8>> {
    let request = Message::from_vec(packet)
        .ok()
        .filter(|it| it.metadata.message_type == MessageType::Query)?;
    let query = request.queries.first()?;
    let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
    reply.metadata.recursion_available = true;
    reply.metadata.recursion_desired = request.metadata.recursion_desired;
    reply.add_query(query.clone());

    let (shared, kind) = (&context.shared, query.query_type());
    let address = match Destination::parse(&query.name().to_ascii()) {
        Ok(Destination::Name(name)) if name == "localhost" || name.ends_with(".localhost") => {
            Some(Ipv4Addr::LOCALHOST)
        }
        Ok(Destination::Name(name)) if kind != RecordType::PTR => {
            let ports = shared.gate.ports_for(&name);
            (!ports.is_empty()).then(|| shared.resolver.admit(&name, &ports, context)).flatten()
        }
        _ => None,
    };
    match address {
        None => reply.metadata.response_code = ResponseCode::NXDomain,
        Some(address) if kind == RecordType::A => {
            reply.add_answer(Record::from_rdata(
                query.name().clone(),
                0,
                RData::from(IpAddr::from(address)),
            ));
        }
        Some(_) => {}
    }
    reply.to_vec().ok()
}
