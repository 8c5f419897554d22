//! A stand-in package registry: a folder, served on loopback.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Scratch;
use super::network::read_request;
use super::servers::Server;

/// What a private registry wants to see.
pub const TOKEN: &str = "the-token-of-the-user";

pub struct Registry {
    pub url: String,
    folder: PathBuf,
}

impl Registry {
    /// Serves `~/registry`.
    pub fn start(scratch: &Scratch) -> Self {
        Self::serve(scratch, false)
    }

    /// One that has TLS, at the address with this number, and serves nobody without [`TOKEN`].
    pub fn private(scratch: &Scratch, number: u8, name: &str) -> (Self, Server) {
        let mut registry = Self::serve(scratch, true);
        let plain = std::mem::replace(&mut registry.url, format!("https://{name}"));
        (registry, Server::tls(scratch, number, name, plain.trim_start_matches("http://")))
    }

    fn serve(scratch: &Scratch, is_private: bool) -> Self {
        let (listener, folder) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), scratch.home.join("registry"));
        std::fs::create_dir(&folder).unwrap();
        let registry = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            folder: folder.clone(),
        };
        std::thread::spawn(move || {
            listener
                .incoming()
                .take(1000)
                .flatten()
                .filter_map(|it| serve(it, &folder, is_private))
                .count()
        });
        registry
    }

    /// Runs a script in the registry's folder, with its address in `$url`.
    pub fn publish(&self, scratch: &Scratch, script: &str) {
        scratch
            .on_host(&format!("set -e; cd {:?}; url={}\n{script}", self.folder, self.url))
            .success();
    }

    /// Publishes `~/registry/package` as the npm package `name`, with `index.js` as its program.
    pub fn publish_to_npm(&self, scratch: &Scratch, name: &str, program: &str) {
        scratch.write("registry/package/index.js", format!("#!/usr/bin/env node\n{program}\n"));
        self.publish(scratch, &format!(r#"
            fields='"name":"{name}","version":"1.0.0","bin":{{"{name}":"index.js"}}'
            echo "{{$fields}}" >package/package.json; tar czf {name}.tgz package
            dist="\"tarball\":\"$url/{name}.tgz\",\"shasum\":\"$(sha1sum <{name}.tgz | cut -c-40)\""
            echo "{{\"name\":\"{name}\",\"dist-tags\":{{\"latest\":\"1.0.0\"}},\"versions\":{{\"1.0.0\":{{$fields,\"dist\":{{$dist}}}}}}}}" >{name}"#));
    }
}

/// Answers a request that lacks [`TOKEN`], and then returns `None`.
pub fn demand_token(mut stream: &TcpStream, head: &str) -> Option<()> {
    let decoded = head.split_whitespace().filter_map(|it| BASE64_STANDARD.decode(it).ok());
    if decoded.chain([head.into()]).any(|it| String::from_utf8_lossy(&it).contains(TOKEN)) {
        return Some(());
    }
    let head = "WWW-Authenticate: Basic realm=\"it\"\r\nContent-Length: 0\r\nConnection: close";
    write!(stream, "HTTP/1.1 401 Unauthorized\r\n{head}\r\n\r\n").ok().and(None)
}

fn serve(mut stream: TcpStream, folder: &Path, is_private: bool) -> Option<()> {
    let (path, head, _) = read_request(&stream)?;
    if is_private {
        demand_token(&stream, &head)?;
    }
    let path = path.split('?').next()?.replace("%2f", "/").replace("%2F", "/");
    // A file with this ending holds the address to which a request is redirected.
    if let Ok(to) = std::fs::read_to_string(folder.join(format!("{}.moved", &path[1..]))) {
        return write!(
            stream,
            "HTTP/1.1 302 Found\r\nLocation: {to}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        )
        .ok();
    }
    let (name, kind) = if path.ends_with('/') {
        (format!("{path}index.html"), "text/html")
    } else if folder.join(&path[1..]).is_dir() {
        (format!("{path}/index.html"), "application/json")
    } else {
        (path, "application/json")
    };
    let (status, body) =
        std::fs::read(folder.join(&name[1..])).map_or((404, Vec::new()), |body| (200, body));
    // Pip caches nothing that has no date.
    let caching = "Cache-Control: max-age=2000000000\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT";
    write!(stream, "HTTP/1.1 {status} OK\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n{caching}\r\nConnection: close\r\n\r\n", body.len()).ok()?;
    stream.write_all(if head.starts_with("HEAD") { &[] } else { &body }).ok()
}
