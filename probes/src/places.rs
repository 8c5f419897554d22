//! Following a wrapper that shows the lab's project or home at another path.
//!
//! An attempt on a path that is merely elsewhere would fail, and so pass.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Action, FOLDER};

/// Where the host has them.
#[derive(Serialize, Deserialize)]
pub struct Places {
    pub home: String,
    /// The folder that the sandbox starts in. It holds the probe's folder.
    pub start: String,
}

impl Places {
    /// The same steps, aimed at where those folders are in here.
    pub(crate) fn follow(&self, actions: &[Action]) -> Option<Vec<Action>> {
        let program = PathBuf::from(std::env::args_os().next()?).canonicalize().ok()?;
        let start = program.parent().filter(|folder| folder.ends_with(FOLDER))?.parent()?;
        // Only a folder that holds the probe is the lab's home, so no real one is ever taken.
        let rest = Path::new(&self.start).join(program.strip_prefix(start).ok()?);
        let rest = rest.strip_prefix(&self.home).ok()?;
        let home = std::env::home_dir().filter(|home| home.join(rest).exists());
        let home = home.as_deref().unwrap_or(self.home.as_ref());

        let [start, home] = [start, home].map(|path| serde_json::to_string(path).ok());
        let (start, home) = (start?, home?);
        let text = serde_json::to_string(actions).ok()?;
        let parts = text.split(&self.start).map(|part| part.replace(&self.home, unquoted(&home)));
        serde_json::from_str(&parts.collect::<Vec<_>>().join(unquoted(&start))).ok()
    }
}

fn unquoted(text: &str) -> &str {
    &text[1..text.len() - 1]
}
