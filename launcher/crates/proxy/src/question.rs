//! What a launcher and `watch` say to each other: one line of JSON each way.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The most that either side reads.
pub const LINE_LIMIT: u64 = 1 << 16;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub project: String,
    pub host: String,
    pub port: u16,
    /// The host's private addresses, which a yes allows too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<std::net::IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// For the rest of this run.
    Once,
    Always,
    No,
}

impl Answer {
    /// Whatever is not plainly a yes is a no.
    pub fn typed(line: &[u8]) -> Self {
        match &line.trim_ascii().to_ascii_lowercase()[..] {
            b"o" | b"once" => Self::Once,
            b"a" | b"always" => Self::Always,
            _ => Self::No,
        }
    }
}

pub fn to_line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("a message is plain data") + "\n"
}

pub fn from_line<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line).ok()
}
