//! The user's signing key, as the launcher reaches it: in an SSH agent, or by running gpg.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use blackwall_paths::Host;
use blackwall_plan::credentials::Signer;
use blackwall_plan::find_program;

use super::ask;
use super::request::{LIST, with_length};

const KEYS: u8 = 12;
const SIGNATURE: u8 = 14;
/// The agent ends as soon as the launcher's pipe closes, however the launcher has ended.
const KEEPER: &str = r#"echo "$SSH_AUTH_SOCK"; read -r _; kill "$SSH_AGENT_PID""#;

pub struct Key {
    kind: Kind,
    /// One signature is made at a time.
    turn: Mutex<()>,
}

enum Kind {
    Ssh { public: Vec<u8>, socket: PathBuf, _own_agent: Option<Child> },
    OpenPgp(Vec<OsString>),
}

impl Key {
    /// It may ask for a passphrase, so call it before the sandbox has the terminal.
    pub fn open(signer: &Signer, host: &Host) -> Result<Self> {
        let kind = match signer {
            Signer::OpenPgp(command) => Kind::OpenPgp(command.clone()),
            Signer::Ssh { public_key, agent, key_file } => {
                let public =
                    public_key.split(' ').nth(1).and_then(|it| BASE64_STANDARD.decode(it).ok());
                let public = public.context("git's user.signingKey is no SSH key")?;
                let has_it = |socket: &Path| {
                    ask(socket, &[LIST])
                        .is_ok_and(|it| memchr::memmem::find(&it, &with_length(&public)).is_some())
                };
                let (socket, own_agent) = match (agent.as_ref().filter(|it| has_it(it)), key_file) {
                    (Some(agent), _) => (agent.clone(), None),
                    (None, Some(file)) => {
                        agent_with(file, host).map(|(socket, agent)| (socket, Some(agent)))?
                    }
                    (None, None) => bail!(
                        "your SSH agent does not have git's user.signingKey; add it with ssh-add"
                    ),
                };
                ensure!(has_it(&socket), "git's user.signingKey differs from its .pub file");
                Kind::Ssh { public, socket, _own_agent: own_agent }
            }
        };
        Ok(Self { kind, turn: Mutex::new(()) })
    }

    pub(super) fn listing(&self) -> Vec<u8> {
        match &self.kind {
            Kind::Ssh { public, .. } => {
                [&[KEYS, 0, 0, 0, 1][..], &with_length(public), &with_length(b"signs only for git")]
                    .concat()
            }
            Kind::OpenPgp(_) => vec![KEYS, 0, 0, 0, 0],
        }
    }

    pub(super) fn sign_digest(&self, asked_of: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        let (Kind::Ssh { public, socket, .. }, _turn) = (&self.kind, self.turn.lock()) else {
            bail!("there is no SSH key")
        };
        ensure!(asked_of == public, "only git's user.signingKey signs");
        let answer = ask(socket, message).context("cannot reach your SSH agent")?;
        ensure!(answer.first() == Some(&SIGNATURE), "your SSH agent has declined");
        Ok(answer)
    }

    /// Returns gpg's line of status, and then the signature.
    pub(super) fn sign_object(&self, object: &[u8]) -> Result<Vec<u8>> {
        let (Kind::OpenPgp(words), _turn) = (&self.kind, self.turn.lock()) else {
            bail!("there is no OpenPGP key")
        };
        let mut gpg = Command::new(&words[0]);
        // The sandbox has the terminal, and would read a passphrase that is typed there.
        gpg.args(&words[1..]).current_dir("/").env_remove("GPG_TTY").process_group(0);
        let mut gpg =
            gpg.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let _ = gpg.stdin.take().map(|mut input| input.write_all(object));
        let output = gpg.wait_with_output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let status = said
            .lines()
            .find(|it| it.starts_with("[GNUPG:] SIG_CREATED "))
            .filter(|_| output.status.success());
        let complaint = said.lines().rfind(|it| !it.starts_with("[GNUPG:]")).unwrap_or_default();
        let status = status.with_context(|| format!("gpg failed ({complaint:.200}); if the key has a passphrase, sign something outside first"))?;
        Ok([with_length(status.as_bytes()), output.stdout].concat())
    }
}

/// Starts an agent that has only this key, and returns its socket.
fn agent_with(key_file: &Path, host: &Host) -> Result<(PathBuf, Child)> {
    let command = |name: &str| {
        anyhow::Ok(Command::new(
            &find_program(host, name)
                .with_context(|| format!("{name} is not on PATH"))?
                .resolved()
                .real,
        ))
    };
    let mut agent = command("ssh-agent")?;
    // A sandbox never sees the host's /tmp unasked, and could see the user's own TMPDIR.
    agent.args(["/bin/sh", "-c", KEEPER]).current_dir("/").env("TMPDIR", "/tmp").process_group(0);
    let mut agent =
        agent.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut socket = String::new();
    BufReader::new(agent.stdout.take().context("ssh-agent has no output")?)
        .read_line(&mut socket)?;
    let socket = PathBuf::from(socket.trim_end());
    let terminal = std::fs::File::open("/dev/tty").map_or(Stdio::null(), Stdio::from);
    let added = command("ssh-add")?
        .args(["-q", "--"])
        .arg(key_file)
        .env("SSH_AUTH_SOCK", &socket)
        .stdin(terminal)
        .stdout(Stdio::null())
        .status()?;
    ensure!(
        added.success(),
        "cannot open {}; add it to your SSH agent with ssh-add",
        key_file.display()
    );
    Ok((socket, agent))
}
