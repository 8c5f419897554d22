//! The parts of a profile that say where an agent's tokens are, and where each may go.

use serde::Deserialize;

use super::Condition;

/// Tokens that are sent to the same places.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Key {
    /// A pointer with a `*`. The other pointers then start from each table that it leads to.
    pub each: Option<String>,
    /// `$NAME`, a pointer into the settings, or one after `login:`, `dialogs:` or `named:`. The last leads
    /// to a variable's name. `oauth` stands for the login's access token.
    pub from: Vec<String>,
    /// Templates, or pointers into the settings.
    pub urls: Vec<String>,
    /// Patterns for what follows the path of each URL.
    pub paths: Vec<String>,
    pub unless: Vec<Condition>,
}

/// How a login file is laid out, and how its tokens are refreshed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// The file's keys that are copied in, with stand-ins for their tokens.
    pub shown: Vec<String>,
    pub access: String,
    pub refresh: String,
    /// If there is an ID token, the stand-ins are JWTs.
    pub id: Option<String>,
    pub scopes: Option<String>,
    /// In milliseconds since 1970.
    pub expires_at: Option<String>,
    /// As in RFC 3339.
    pub refreshed_at: Option<String>,
    #[serde(default)]
    pub prefix: String,
    pub token_url: String,
    pub revoke_url: String,
    pub client_id: String,
    /// Folders that the agent makes while it refreshes. `{folder}` is its own.
    #[serde(default)]
    pub locks: Vec<String>,
    /// A launch that meets one of these is for signing in.
    pub signs_in: Vec<Condition>,
}

/// A set-up whose credentials cannot be brokered.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StaysInside {
    pub when: Vec<Condition>,
    pub say: String,
    /// Whether that goes for the agent's other tokens too.
    #[serde(default)]
    pub all: bool,
}
