//! Paths on a host where a sandbox may have left links and files of its own.

pub mod files;
mod host;
mod pattern;
mod resolved;
mod walk;

pub use host::{Host, kernel};
pub use pattern::{BUILD_FOLDERS, Pattern, trimmed};
pub use resolved::{End, Link, ResolvedPath};
pub use walk::{Walked, walk};
