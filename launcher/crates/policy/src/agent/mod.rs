//! The coding agents: their profiles, their settings and their command lines.

pub mod arguments;
pub mod profile;
pub mod settings;

pub use profile::{Profile, names};
