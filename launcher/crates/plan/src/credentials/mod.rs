//! The credentials that stay outside, and where the broker may use each.

pub mod login;
pub mod token;

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use blackwall_policy::{Destination, GitHub, Origin};
use bstr::ByteSlice;
pub use login::BrokeredLogin;
pub use token::Token;

/// Where the sandbox reaches the signer.
pub const SIGNER_SOCKET: &str = "/.blackwall/signer";
/// The first argument with which this program acts as git's `gpg.program`.
pub const GPG_HELPER: &str = "--as-gpg";

#[derive(Clone, Default)]
pub struct Credentials {
    pub secrets: Vec<Brokered>,
    pub login: Option<BrokeredLogin>,
    /// Texts that the user has given the sandbox as they are. A credential in one is no stranger's.
    pub admitted: Vec<Token>,
    /// What the user's login file held at the launch, if the agent's keys stay outside.
    pub saved_keys: Option<Vec<Token>>,
    /// The real paths of the files and folders of certificates against which servers are verified.
    pub roots: Vec<PathBuf>,
    pub trust_files: Vec<TrustFile>,
    pub signer: Option<Signer>,
    /// Why some of the agent's credentials are in the sandbox, if they are.
    pub inside: Vec<String>,
}

#[derive(Clone)]
pub struct Brokered {
    /// What a message calls it.
    pub name: String,
    /// `None` for the login's access token, which is read as it is needed.
    pub value: Option<Token>,
    /// The user that goes with it in a `Basic` header, if that is not the client's to choose.
    pub user: Option<Token>,
    pub stand_in: String,
    pub uses: Vec<Use>,
    pub is_agents: bool,
    pub origin: Origin,
}

#[derive(Clone, PartialEq)]
pub struct Use {
    pub host: Destination,
    pub port: u16,
    pub scope: Requests,
}

/// The requests to which a credential may be added.
#[derive(Clone, PartialEq)]
pub enum Requests {
    Any,
    /// Those that only read, below this path or from a package's file.
    Downloads(String),
    Paths(Vec<glob::Pattern>),
    Repository(GitHub),
}

/// A file inside that lists these files' certificates, and the run's own authority.
#[derive(Clone)]
pub struct TrustFile {
    pub path: PathBuf,
    pub sources: Vec<PathBuf>,
    pub is_for_java: bool,
}

#[derive(Clone)]
pub enum Signer {
    Ssh {
        /// As in a `.pub` file.
        public_key: String,
        /// The user's own SSH agent, and the key's file for when that lacks it.
        agent: Option<PathBuf>,
        key_file: Option<PathBuf>,
    },
    /// The command that signs its input.
    OpenPgp(Vec<OsString>),
}

impl Use {
    pub fn is_at(&self, host: &Destination, port: u16) -> bool {
        self.port == port && (self.host == *host || self.host.is_localhost() && host.is_localhost())
    }
}

impl fmt::Display for Use {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.scope {
            Requests::Any => Ok(()),
            Requests::Downloads(_) => out.write_str("downloads from "),
            Requests::Paths(_) => out.write_str("the agent's own requests to "),
            Requests::Repository(rule) => write!(out, "{rule} at "),
        }?;
        write!(out, "{}:{}", self.host, self.port)
    }
}

impl Credentials {
    /// The servers whose requests the broker reads. The last is the one that issues the login.
    pub fn servers(&self) -> impl Iterator<Item = (Destination, u16)> {
        let uses = self.secrets.iter().flat_map(|it| &it.uses).map(|it| (it.host.clone(), it.port));
        uses.chain(self.login.iter().filter_map(|it| Destination::of_url(&it.layout.token_url)))
    }

    /// The same text, with a stand-in for each token. A short one could be any word, and is left.
    pub fn conceal(&self, text: &[u8]) -> Vec<u8> {
        let mut pairs: Vec<_> = self
            .secrets
            .iter()
            .filter_map(|it| Some((it.value.as_ref()?.expose(), &it.stand_in)))
            .collect();
        pairs.retain(|it| it.0.len() >= SHORTEST_KEY);
        pairs.sort_by_key(|it| std::cmp::Reverse(it.0.len()));
        pairs
            .into_iter()
            .fold(text.to_owned(), |text, (real, stand_in)| text.replace(real, stand_in))
    }
}

/// An agent's key that is shorter is likely to be a word that a local server asks for, such as `lm-studio`.
pub const SHORTEST_KEY: usize = 12;
