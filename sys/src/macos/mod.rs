//! What only macOS has, and its way to do what both systems can.

pub mod inspect;
pub(crate) mod native;
pub mod probing;
