//! Git's `gpg.program` inside. It has the signer make a signature, and leaves all else to gpg.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use blackwall_messages::say;
use blackwall_plan::credentials::{GPG_HELPER, SIGNER_SOCKET};

use super::request::{EXTENSION, OPENPGP, string, with_length};
use super::{MESSAGE_LIMIT, SUCCESS, ask};

/// `None` if this process was not started as that.
pub fn act() -> Option<ExitCode> {
    std::env::args_os().nth(1).filter(|it| it == GPG_HELPER)?;
    let arguments: Vec<_> = std::env::args_os().skip(2).collect();
    let done = match arguments.iter().any(|it| it == "-bsau") {
        true => sign(),
        false => Err(Command::new("gpg").args(arguments).exec().into()),
    };
    Some(done.map_err(say).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn sign() -> Result<()> {
    let mut message = [&[EXTENSION][..], &with_length(OPENPGP)].concat();
    std::io::stdin().take(MESSAGE_LIMIT.into()).read_to_end(&mut message)?;
    let answer = ask(SIGNER_SOCKET.as_ref(), &message).context("cannot reach the signer")?;
    let parts = answer.strip_prefix(&[SUCCESS]).and_then(string);
    let (status, signature) =
        parts.context("the signer has declined; `blackwall log`, outside, says why")?;
    std::io::stderr().write_all(&[b"\n", status, b"\n"].concat())?;
    Ok(std::io::stdout().write_all(signature).and_then(|()| std::io::stdout().flush())?)
}
