//! Seatbelt as others have measured it, for testing the Mac's back end without a Mac. It is not shipped,
//! and shares no code with that back end.

mod model;
#[cfg(target_os = "linux")]
pub mod stand_in;
mod syntax;
mod vocabulary;

pub use model::{Model, Object};
