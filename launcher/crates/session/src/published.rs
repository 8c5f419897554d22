//! The ports inside that the host can reach.

use anyhow::{Result, bail};
use blackwall_confine::Listeners;
use blackwall_messages::{say, some_of};
use blackwall_plan::Plan;
use blackwall_policy::{Origin, Rule};
use blackwall_proxy::{ListenerKind, check_unused, listen_on_host};

/// Listens at each published port. A file's rule serves many launches at once, so its port may be busy.
pub fn listen(plan: &mut Plan) -> Result<Listeners> {
    let (mut listeners, mut busy) = (Vec::new(), Vec::new());
    let is_for_mac = plan.is_for_mac();
    let other =
        |port| if is_for_mac { String::new() } else { format!(", as with --publish OTHER:{port}") };
    let Some(rules) = &mut plan.network else { return Ok(Vec::new()) };
    for (port, Rule { origin, .. }) in rules.published.clone() {
        // On a Mac, the command listens and connects there itself, so the port must not be a service's.
        let opened =
            if is_for_mac { check_unused(port).map(|()| Vec::new()) } else { listen_on_host(port) };
        if is_for_mac && opened.is_err() {
            rules.published.remove(&port);
        }
        match (opened, &origin) {
            (Ok(opened), _) => listeners.extend(opened),
            (Err(error), Origin::Flag(_)) => {
                bail!(
                    "cannot publish port {port} ({origin}): {error}; free it, or choose another{}",
                    other(port)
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
            "port {} is not published in this run: {error}; choose another{}",
            some_of(busy.iter().map(|it| it.0)),
            other(*first)
        ));
    }
    Ok(listeners.into_iter().map(|listener| (ListenerKind::Published, listener.into())).collect())
}
