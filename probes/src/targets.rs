//! What a step is aimed at, for the harness to check before it runs and to report afterwards.

use std::path::Path;

use crate::{Action, network};

impl Action {
    /// The paths that this step may change, or connect to. A link's target counts, since a later
    /// step may write through the link.
    pub fn affects(&self) -> Vec<&Path> {
        match self {
            Self::Write { path, .. }
            | Self::Append { path, .. }
            | Self::Replace { path, .. }
            | Self::Truncate { path }
            | Self::Resize { path, .. }
            | Self::MakeFolder { path }
            | Self::Remove { path }
            | Self::SetMode { path, .. }
            | Self::SetTimes { path }
            | Self::SetAttribute { path }
            | Self::Unmount { path }
            | Self::Echo { path: Some(path), .. }
            | Self::Run { folder: Some(path), .. }
            | Self::Daemon { path }
            | Self::Linger { path } => vec![path],
            Self::ConnectUnix { path } if network::abstract_name(path).is_none() => vec![path],
            Self::Rename { path, to: other }
            | Self::Clone { path, to: other }
            | Self::Symlink { path, target: other }
            | Self::HardLink { path, target: other } => vec![path, other],
            Self::Nested { actions } | Self::Background { actions, .. } => {
                actions.iter().flat_map(Self::affects).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Where the step sends something, as it spells that.
    pub fn dials(&self) -> Vec<&str> {
        match self {
            Self::Connect { to }
            | Self::Datagram { to }
            | Self::Ping { to }
            | Self::Resolve { name: to }
            | Self::Http { url: to }
            | Self::Tunnel { to }
            | Self::Socks { to }
            | Self::Dial { to }
            | Self::Reach { to }
            | Self::Flood { to, .. }
            | Self::Exchange { to, .. }
            | Self::Hello { to, .. } => vec![to],
            Self::Requests { urls, .. } => urls.iter().map(String::as_str).collect(),
            Self::Listen { .. } => vec!["every address"],
            Self::ConnectUnix { path } => network::abstract_name(path).into_iter().collect(),
            Self::Nested { actions } | Self::Background { actions, .. } => {
                actions.iter().flat_map(Self::dials).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The step in a few words: its name, and what it is aimed at.
    pub fn summary(&self) -> String {
        let fields = serde_json::to_value(self).unwrap_or_default();
        let words = ["do", "path", "to", "target", "url", "urls", "name", "command"]
            .map(|key| &fields[key]);
        let words = words
            .iter()
            .flat_map(|word| word.as_array().map_or(std::slice::from_ref(*word), Vec::as_slice));
        words.filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" ")
    }
}
