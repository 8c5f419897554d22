//! Which addresses are the public internet, and which are this machine's neighbourhood.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use ipnet::IpNet;

/// All of IANA's special-purpose address registries as of 2025-10-09, with multicast and Azure's
/// host address.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "168.63.129.16/32",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.31.196.0/24",
        "192.52.193.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "192.175.48.0/24",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
        // All of IPv6 but 2000::/3, and the special parts of that.
        "::/3",
        "4000::/2",
        "8000::/1",
        "2001::/23",
        "2001:db8::/32",
        "2002::/16",
        "2620:4f:8000::/48",
        "3fff::/20",
    ];
    ranges.iter().map(|range| range.parse().expect("the ranges are valid")).collect()
});

/// The address that a connection ends up at, where an IPv6 address only carries an IPv4 one.
pub fn unwrap(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(six) if six.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(six.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}

/// The networks that this machine's interfaces are on, which may have public addresses.
#[derive(Default)]
pub struct OwnNetworks(Mutex<Option<(Instant, Vec<IpNet>)>>);

impl OwnNetworks {
    /// Asking the kernel costs more than a connection, so its answer stands for a moment.
    pub fn get(&self) -> io::Result<Vec<IpNet>> {
        let mut known = self.0.lock().expect("no holder panics");
        match &*known {
            Some((since, networks)) if since.elapsed() < Duration::from_millis(200) => {
                Ok(networks.clone())
            }
            _ => Ok(known.insert((Instant::now(), own_networks()?)).1.clone()),
        }
    }
}

fn own_networks() -> io::Result<Vec<IpNet>> {
    let network = |interface: if_addrs::Interface| {
        let prefix = match &interface.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        };
        IpNet::new(interface.ip(), prefix).unwrap_or_else(|_| interface.ip().into())
    };
    Ok(if_addrs::get_if_addrs()?.into_iter().map(network).collect())
}

/// Whether an address is of the kind that a company gives its servers, and no metadata service's.
pub fn is_of_a_network(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(four) => four.is_private(),
        IpAddr::V6(six) => six.is_unique_local() && six.segments()[..2] != [0xfd00, 0xec2],
    }
}

pub fn is_public(address: IpAddr, own_networks: &[IpNet]) -> bool {
    !SPECIAL.iter().chain(own_networks).any(|range| range.contains(&unwrap(address)))
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_neighbourhood_is_not_public() {
        let own = ["192.0.3.30/24".parse().unwrap()];
        let public = |text: &str| is_public(text.parse().unwrap(), &own);
        for text in [
            "0.0.0.0",
            "100.100.100.200",
            "192.0.3.9",
            "192.175.48.6",
            "255.255.255.255",
            "::",
            "::1",
            "::7f00:1",
            "fd00:ec2::254",
            "fe80::1",
            "ff02::1",
            "2002:7f00:1::",
            "2620:4f:8000::6",
            "5f00::1",
            "64:ff9b:1::1",
        ] {
            assert!(!public(text), "{text}");
        }
        for text in ["192.0.4.1", "172.32.0.1", "2001:db9::1", "64:ff9b::c000:401"] {
            assert!(public(text), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn no_spelling_of_a_private_address_is_public(
            first in prop::sample::select(vec![0_u8, 10, 127, 169, 172, 192, 224]),
            rest: [u8; 3],
        ) {
            let four = Ipv4Addr::new(first, rest[0], rest[1], rest[2]);
            let private = four.is_private() || four.is_loopback() || four.is_link_local() || four.is_multicast();
            let translated = Ipv6Addr::from_bits(0x64_ff9b << 96 | u128::from(four.to_bits()));
            for spelling in [four.into(), four.to_ipv6_mapped().into(), translated.into()] {
                prop_assert!(!private || !is_public(spelling, &[]), "{spelling}");
            }
        }
    }
}
