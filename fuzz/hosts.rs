//! A host or a pattern has one spelling, and no spelling of a private address is public.

#![no_main]
#![allow(dead_code)]

#[path = "../launcher/crates/proxy/src/addresses.rs"]
mod addresses;
#[path = "../launcher/crates/policy/src/hosts.rs"]
mod hosts;

use hosts::{Destination, HostPattern};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(pattern) = text.parse::<HostPattern>() {
        assert_eq!(pattern.to_string().parse::<HostPattern>().ok(), Some(pattern));
    }
    let Ok(destination) = Destination::parse(text) else { return };
    assert_eq!(Destination::parse(&destination.to_string()).ok().as_ref(), Some(&destination));
    if let Destination::Address(address) = destination
        && let std::net::IpAddr::V4(four) = addresses::unwrap(address)
    {
        let private = four.is_private() || four.is_loopback() || four.is_link_local();
        assert!(!(private && addresses::is_public(address, &[])));
    }
});
