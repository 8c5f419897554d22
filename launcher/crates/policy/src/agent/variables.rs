//! Which of the launching environment's variables a profile's list lets in.

use glob::Pattern;

use super::profile::Variables;

/// Parts of a name that mark a secret.
const SECRET: [&str; 9] = [
    "KEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "HEADERS",
    "COOKIE",
];

/// Whether a variable is an agent's, by one of `patterns`.
fn matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|it| Pattern::new(it).is_ok_and(|it| it.matches(name)))
}

impl Variables {
    /// Whether it is the agent's own, and means something inside.
    pub fn concerns(&self, list: &[String], name: &str) -> bool {
        // Most names can be told by their start, which is quicker than by a pattern.
        let may_match = |it: &String| name.starts_with(it.split('*').next().unwrap_or_default());
        list.iter().any(may_match) && matches(list, name) && !matches(&self.withhold, name)
    }

    /// A pattern lets in no secret, such as a second account's key. Only its whole name does.
    pub fn passes(&self, list: &[String], name: &str) -> bool {
        let is_secret = || name.to_uppercase().split('_').any(|part| SECRET.contains(&part));
        list.iter().any(|it| it == name) || self.concerns(list, name) && !is_secret()
    }
}
