//! A plan in words, for the user and for the agent. Nothing here changes what a plan allows.

pub mod briefing;
mod hints;
mod print;

pub use hints::hints;
