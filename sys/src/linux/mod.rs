//! What only Linux has, and Linux's way to do what both systems can.

pub mod inspect;
pub mod interfaces;
pub mod listing;
pub mod mount;
pub mod namespaces;
pub(crate) mod native;
pub mod netlink;
pub mod notification;
pub mod probing;
pub mod tracing;
