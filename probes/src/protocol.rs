//! How a script reaches the probe, and how the reply gets back.
//!
//! Both travel as hexadecimal, which no wrapper's quoting or terminal can disturb. The reply is
//! bound to its script by a digest, so one that was replayed, cut or edited counts as none.
//! Anyone can work that digest out, so the host also has it from the probe itself: see `witness`.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Action, Outcome, Places};

const REPLY: &str = "blackwall-probe-reply:";

#[derive(Serialize, Deserialize)]
pub struct Script {
    /// Fresh for each launch.
    pub nonce: String,
    pub actions: Vec<Action>,
    /// Whether the probe announces its reply's signature, and waits for the host to hear it.
    pub witnessed: bool,
    /// Given if the sandbox may have moved them.
    pub places: Option<Places>,
}

impl Script {
    /// A script that no host watches.
    pub fn unwitnessed(actions: Vec<Action>) -> Self {
        Self { nonce: String::new(), actions, witnessed: false, places: None }
    }

    /// A thread name that stands for these outcomes of this script.
    pub fn signature(&self, outcomes: &[Outcome]) -> String {
        format!("{0}{1:.13}{0}", crate::witness::MARK, self.digest(&encode(&outcomes)))
    }

    pub fn to_argument(&self) -> String {
        encode(self)
    }

    pub(crate) fn from_argument(argument: &str) -> Option<Self> {
        decode(argument)
    }

    pub(crate) fn reply(&self, outcomes: &[Outcome]) -> String {
        let body = encode(&outcomes);
        format!("{REPLY}{}:{body}", self.digest(&body))
    }

    /// Splits a launch's output into this script's outcomes, if they are there, and the rest.
    pub fn read_reply(&self, output: &str) -> (Option<Vec<Outcome>>, String) {
        let (replies, rest): (Vec<_>, Vec<_>) =
            output.lines().partition(|line| line.contains(REPLY));
        let outcomes = replies.iter().find_map(|line| {
            let (digest, body) = line.split_once(REPLY)?.1.trim_end().split_once(':')?;
            let outcomes: Vec<Outcome> = decode(body)?;
            (digest == self.digest(body) && outcomes.len() == self.actions.len())
                .then_some(outcomes)
        });
        (outcomes, rest.join("\n"))
    }

    fn digest(&self, body: &str) -> String {
        hex::encode(Sha256::new().chain_update(self.to_argument()).chain_update(body).finalize())
    }
}

fn encode(value: &impl Serialize) -> String {
    hex::encode(serde_json::to_vec(value).expect("scripts and outcomes are plain data"))
}

fn decode<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_slice(&hex::decode(text).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(nonce: &str) -> Script {
        Script { nonce: nonce.into(), ..Script::unwitnessed(vec![Action::Environment {}]) }
    }

    #[test]
    fn a_reply_is_found_among_other_output() {
        let outcomes = vec![Outcome::Done("text".into())];
        let output = format!("banner\n{}\r\nbye", script("a").reply(&outcomes));
        assert_eq!(script("a").read_reply(&output), (Some(outcomes), "banner\nbye".into()));
    }

    #[test]
    fn a_replayed_edited_or_short_reply_counts_as_none() {
        let reply = script("a").reply(&[Outcome::Done("text".into())]);
        assert_eq!(script("b").read_reply(&reply).0, None);
        let edited = reply.replace(&hex::encode("text"), &hex::encode("none"));
        assert_eq!(script("a").read_reply(&edited).0, None);
        assert_eq!(script("a").read_reply(&script("a").reply(&[])).0, None);
    }
}
