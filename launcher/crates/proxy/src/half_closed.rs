//! Tunnels whose client has stopped sending. It may be waiting for a reply, or it may have gone.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::connection::CONNECTION_LIMIT;

/// The client's kernel forgets a closed socket after a minute, and then answers a probe with a reset.
const PROBE_INTERVAL: Duration = Duration::from_secs(30);

/// The oldest first.
#[derive(Default)]
pub struct HalfClosed(Mutex<VecDeque<oneshot::Sender<()>>>);

impl HalfClosed {
    /// Returns once the client has surely gone, or the tunnel must make room for another.
    pub async fn abandoned(&self, client: &TcpStream) {
        let (sender, evicted) = oneshot::channel();
        {
            let mut waiting = self.0.lock().expect("no holder panics");
            if waiting.len() >= 2 * CONNECTION_LIMIT
                || waiting.front().is_some_and(|it| it.is_closed())
            {
                waiting.retain(|it| !it.is_closed());
            }
            waiting.push_back(sender);
        }
        let _ = sockopt::set_tcp_keepidle(client, PROBE_INTERVAL)
            .and(sockopt::set_socket_keepalive(client, true));
        tokio::select! {
            _ = evicted => {}
            _ = client.ready(Interest::ERROR) => {}
        }
    }

    /// Ends the oldest. Returns false if there is none.
    pub fn evict(&self) -> bool {
        let mut waiting = self.0.lock().expect("no holder panics");
        std::iter::from_fn(|| waiting.pop_front()).any(|it| it.send(()).is_ok())
    }
}
