//! What a run changed, and taking that back or bringing it over.
//!
//! A [`Change`] says what one path was, and what it became. Changes come from three places: two
//! snapshots of the project, the private copies of sealed folders ([`held`]), and a [`Draft`]. The
//! [`History`] keeps them for each run. One routine, [`Transfer`], carries them out, forwards for
//! `apply` and backwards for `undo`.
//!
//! All of this runs outside the sandbox, on what a sandbox has written. So it works through
//! descriptors, and follows no link.

mod compare;
mod draft;
mod folder;
mod format;
pub mod git;
pub mod held;
mod history;
mod node;
mod objects;
pub mod patch;
mod pruning;
mod run;
mod scope;
mod snapshot;
#[cfg(test)]
mod tests;
mod transfer;
mod upper;
mod watch;

pub use draft::Draft;
pub use format::RawPath;
pub use history::{History, RunLock};
pub use node::{Change, Node, Skip};
pub use objects::Objects;
pub use run::{Kind, Part, Role, Run};
pub use scope::{LIMITS, Scope};
pub use transfer::{Obstacle, Transfer};
pub use watch::{MemoryWatch, Progress};
