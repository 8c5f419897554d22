//! The coding agents: their profiles, the user's set-up for them, and their command lines.

pub mod arguments;
pub mod commands;
pub mod credentials;
mod kept;
pub mod profile;
mod registry;
pub mod settings;
mod setup;
mod variables;

pub use kept::Kept;
pub use profile::Profile;
pub use registry::{check_users_profiles, names, set_users_profiles};
pub use setup::{Condition, Setup};
