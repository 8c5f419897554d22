//! The ports inside that the host can reach.

use std::os::fd::OwnedFd;

use anyhow::{Result, bail};
use blackwall_messages::{say, some_of};
use blackwall_plan::Plan;
use blackwall_policy::{Origin, Rule};
use blackwall_proxy::{ListenerKind, listen_on_host};

/// Listens at each published port. A file's rule serves many launches at once, so its port may be busy.
pub fn listen(plan: &Plan) -> Result<Vec<(ListenerKind, OwnedFd)>> {
    let (mut listeners, mut busy) = (Vec::new(), Vec::new());
    // On a Mac, the command listens there itself.
    for (&port, Rule { origin, .. }) in
        plan.network.iter().filter(|_| !plan.is_for_mac()).flat_map(|rules| &rules.published)
    {
        match (listen_on_host(port), origin) {
            (Ok(opened), _) => listeners.extend(opened),
            (Err(error), Origin::Flag(_)) => {
                bail!(
                    "cannot publish port {port} ({origin}): {error}; free it, or choose another, as with --publish OTHER:{port}"
                )
            }
            (Err(error), Origin::File(..)) => busy.push((port, error)),
            (Err(error), _) => {
                say(format_args!("a sign-in cannot come back to port {port}: {error}"))
            }
        }
    }
    if let Some((first, error)) = busy.first() {
        say(format_args!(
            "port {} is not published in this run: {error}; --publish OTHER:{first} uses another",
            some_of(busy.iter().map(|it| it.0))
        ));
    }
    Ok(listeners.into_iter().map(|listener| (ListenerKind::Published, listener.into())).collect())
}
