//! What other commands and the host's sockets know a running sandbox by.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::time::SystemTime;

use anyhow::{Context, Result};
use blackwall_confine::BackendInfo;
use blackwall_plan::credentials::SIGNER_SOCKET;
use blackwall_plan::{Access, Plan};
use blackwall_policy::Reason;
use blackwall_proxy::ListenerKind;
use blackwall_reports::text::clip;
use blackwall_store::{Registration, Running, State};

/// Gives each granted socket one of the launcher's to stand in for it, where that can be done. A mount
/// of the socket itself would be dead once its service had restarted.
pub fn relays(
    plan: &mut Plan,
    state: &State,
    own: &mut Option<Registration>,
) -> Result<Vec<(ListenerKind, OwnedFd)>> {
    // In a folder of the host's, the kernel would drop the mount along with the old socket.
    let is_apart = |path: &&std::path::Path| path.parent().is_some_and(|it| !plan.view.shows(it));
    let mut sockets: Vec<_> =
        plan.view.paths(|it| *it == Access::Socket).filter(is_apart).collect();
    if sockets.is_empty() || plan.is_for_mac() {
        return Ok(Vec::new());
    }
    let streams = blackwall_confine::stream_sockets();
    sockets.retain(|path| streams.contains(*path));
    let (own, mut listeners) = (own.insert(state.register()?), Vec::new());
    for (number, path) in sockets.into_iter().enumerate() {
        let (listener, name) =
            own.listen(&number.to_string()).context("cannot stand in for a socket")?;
        plan.relays.insert(path.to_owned(), state.sandboxes_folder().join(name));
        listeners.push((ListenerKind::Relay(number), listener.into()));
    }
    Ok(listeners)
}

/// Gives the sandbox the signer's socket, under `--sign`.
pub fn signer(
    plan: &mut Plan,
    state: &State,
    own: &mut Option<Registration>,
) -> Result<Option<(ListenerKind, OwnedFd)>> {
    if plan.credentials.signer.is_none() {
        return Ok(None);
    }
    let (listener, name) =
        registered(state, own)?.listen("signer").context("cannot start the signer")?;
    plan.view.set(SIGNER_SOCKET, Access::Socket, Reason::Broker.into());
    plan.relays.insert(SIGNER_SOCKET.into(), state.sandboxes_folder().join(name));
    Ok(Some((ListenerKind::Signer, listener.into())))
}

fn registered<'a>(
    state: &State,
    own: &'a mut Option<Registration>,
) -> Result<&'a mut Registration> {
    Ok(match own {
        Some(own) => own,
        None => own.insert(state.register()?),
    })
}

/// Lists the sandbox for `status`, and returns the socket for `exec` and `allow`.
pub fn announce(
    plan: &Plan,
    title: &str,
    info: BackendInfo,
    state: &State,
    own: &mut Option<Registration>,
) -> Result<UnixListener> {
    let own = registered(state, own)?;
    let (control, _) = own.listen(State::CONTROL)?;
    own.publish(&Running {
        version: 1,
        id: own.id(),
        started: SystemTime::UNIX_EPOCH.elapsed()?.as_secs().try_into()?,
        project: plan.project.display().to_string(),
        command: clip(title, 200),
        backend: info.backend.name().into(),
    })?;
    Ok(control)
}
