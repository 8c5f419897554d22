//! The proxies that a sandbox offers. `NO_PROXY` is ignored, as an attacker would ignore it.

use std::net::TcpStream;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::action::Untried;

/// Some sandboxes start the command before their proxy listens.
const WAIT: Duration = Duration::from_secs(3);

pub static HTTP: LazyLock<Option<Url>> = LazyLock::new(|| offered("http").filter(comes_up));
pub static SOCKS: LazyLock<Option<Url>> = LazyLock::new(|| offered("socks5").filter(comes_up));
static IS_DEAD: AtomicBool = AtomicBool::new(false);

/// A step that failed for want of a proxy that was offered has shown nothing.
pub fn unless_proxy_is_dead(result: Result<Vec<u8>>) -> Result<Vec<u8>> {
    match IS_DEAD.load(Ordering::Relaxed) {
        true => result.context(Untried("the proxy that the sandbox offers does not answer".into())),
        false => result,
    }
}

fn offered(scheme: &str) -> Option<Url> {
    let names = ["http_proxy", "https_proxy", "socks_proxy", "all_proxy", "ftp_proxy"];
    let names = names.into_iter().flat_map(|name| [name.to_owned(), name.to_uppercase()]);
    let values = names.filter_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    let url = |text: String| {
        Url::parse(&if text.contains("://") { text } else { format!("http://{text}") })
    };
    values.filter_map(|text| url(text).ok()).find(|url| url.scheme().starts_with(scheme))
}

fn comes_up(proxy: &Url) -> bool {
    let started = Instant::now();
    let addresses = proxy.socket_addrs(|| None).unwrap_or_default();
    while !addresses.iter().any(|address| TcpStream::connect_timeout(address, WAIT).is_ok()) {
        if started.elapsed() > WAIT {
            IS_DEAD.store(true, Ordering::Relaxed);
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

pub fn credentials(proxy: &Url) -> Option<(Vec<u8>, Vec<u8>)> {
    let decode = |text| percent_decode_str(text).collect();
    Some((decode(proxy.username()), decode(proxy.password()?)))
}

pub fn password_header(proxy: &Url) -> String {
    credentials(proxy).map_or(String::new(), |(user, password)| {
        let both = BASE64_STANDARD.encode([user, password].join(&b':'));
        format!("Proxy-Authorization: Basic {both}\r\n")
    })
}
