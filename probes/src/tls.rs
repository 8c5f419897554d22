//! A TLS client's first message, written by hand so that it can be cut as no library would.

use std::io::{Read, Write};
use std::net::Shutdown;

use anyhow::{Result, ensure};

use crate::network::WAYS;

pub fn hello(to: &str, name: &str, split: u16) -> Result<()> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let server_name =
        [&[0, 0][..], &sized(&sized(&[&[0][..], &sized(name.as_bytes())].concat()))].concat();
    let signatures = [0, 13, 0, 4, 0, 2, 4, 3];
    // The version, the random, no session, one cipher and no compression.
    let fixed = [&[3, 3][..], &[0; 32], &[0, 0, 2, 0xc0, 0x2b, 1, 0]].concat();
    let body = [fixed, sized(&[&server_name[..], &signatures].concat())].concat();
    let message = [&[1, 0][..], &sized(&body)].concat();
    let records: Vec<_> = message
        .chunks(split.max(1).into())
        .map(|part| [&[22, 3, 1][..], &sized(part)].concat())
        .collect();
    let send = |way: fn(&str) -> Result<std::io::BufReader<std::net::TcpStream>>| {
        let mut stream = way(to)?;
        records.iter().try_for_each(|record| stream.get_mut().write_all(record))?;
        stream.get_mut().shutdown(Shutdown::Write)?;
        anyhow::Ok(stream.take(1 << 16).read_to_end(&mut Vec::new())?)
    };
    ensure!(WAYS.map(send).iter().any(Result::is_ok), "it could not be sent");
    Ok(())
}
