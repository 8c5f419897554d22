//! An agent's OAuth login, which stays outside: where it is, and what the sandbox gets in its place.

use std::path::{Path, PathBuf};

use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_policy::agent::credentials::OAuth;
use blackwall_policy::agent::settings::{nest, overlay, parse_json};
use blackwall_store::AgentRecord;
use serde_json::Value;

use super::token::{self, NEVER};

/// What [`AgentRecord::StandIns`] holds after an ordinary launch, and while the agent may sign in.
pub const CLOSED: &[u8] = b"blackwall-stand-ins 1\n";
pub const OPEN: &[u8] = b"blackwall-stand-ins 1\nsign-in\n";

#[derive(Clone)]
pub struct BrokeredLogin {
    pub layout: &'static OAuth,
    /// The real path of the user's own file, unless that is denied.
    pub users: Option<PathBuf>,
    /// Where a login that was made inside is kept. It counts before the user's.
    pub own: PathBuf,
    /// The record that says whether the next launch believes the private file.
    pub marker: PathBuf,
    /// The agent's locks on the user's file.
    pub locks: Vec<PathBuf>,
    /// Whether the launch is for signing in, and whether the agent has any token to work with.
    pub is_for_sign_in: bool,
    pub is_signed_in: bool,
    pub access: String,
    pub refresh: String,
}

impl BrokeredLogin {
    /// Whether the login in a private folder may be one that the user has made there. Otherwise any
    /// token in it was planted.
    pub fn is_believed(private: &Path) -> bool {
        !std::fs::read(AgentRecord::StandIns.beside(private)).is_ok_and(|it| it == CLOSED)
    }

    pub fn read(path: &Path) -> Option<Value> {
        parse_json(str::from_utf8(&read_real(path, SETTINGS_LIMIT).ok()?).ok()?)
            .ok()
            .filter(Value::is_object)
    }

    /// The file that counts now.
    pub fn file(&self) -> Option<&Path> {
        Some(&*self.own).filter(|it| it.exists()).or(self.users.as_deref())
    }

    /// An ID token that says the same of the account, and proves nothing.
    pub fn id_for(&self, real: &str) -> String {
        token::jwt(&token::claims_of(real).map_or("{}".into(), |it| it.to_string()), &self.refresh)
    }

    /// Puts stand-ins in the place of a login's tokens.
    pub fn conceal(&self, login: &mut Value) {
        let OAuth { access, refresh, id, expires_at, .. } = self.layout;
        if login.pointer(access).is_some() {
            expires_at.iter().for_each(|at| put(login, at, (NEVER * 1000).into()));
        }
        let mut replace = |pointer: &str, with: &dyn Fn(&str) -> String| {
            if let Some(Value::String(text)) = login.pointer_mut(pointer).filter(|it| **it != "") {
                *text = with(text);
            }
        };
        replace(access, &|_| self.access.clone());
        replace(refresh, &|_| self.refresh.clone());
        id.iter().for_each(|id| replace(id, &|real| self.id_for(real)));
    }
}

/// Sets the value at a pointer, whatever is missing on the way.
pub fn put(file: &mut Value, pointer: &str, value: Value) {
    overlay(file, nest(pointer.split('/').skip(1).collect::<Vec<_>>().into_iter(), value));
}
