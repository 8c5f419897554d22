//! Staying awake through the first moments of a connection.
//!
//! A handshake is several short turns. To sleep and be woken at each takes longer than the turn.

use std::cell::Cell;
use std::time::{Duration, Instant};

const SPELL: Duration = Duration::from_micros(400);

thread_local! {
    static UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Has the runtime poll its sockets, and not wait on them, for a moment from now.
pub fn stay_awake() {
    if UNTIL.replace(Some(Instant::now() + SPELL)).is_none() {
        tokio::spawn(async {
            while UNTIL.get().is_some_and(|until| Instant::now() < until) {
                // Whoever is to take the next turn may be waiting for this core.
                std::thread::yield_now();
                tokio::task::yield_now().await;
            }
            UNTIL.set(None);
        });
    }
}
