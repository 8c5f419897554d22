//! Enforcing a plan. A back end that cannot enforce all of it does not start.

mod linux;

pub use linux::{Ending, NAME, Sandbox, stated_limit};
