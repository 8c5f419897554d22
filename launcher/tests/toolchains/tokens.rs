//! Real clients with a token that stays outside.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use assert_cmd::assert::Assert;
use predicates::prelude::*;
use predicates::str::contains;

use crate::packages::{home_stays, publish_crates, publish_modules, publish_wheels};
use crate::support::Scratch;
use crate::support::network::read_request;
use crate::support::registry::{Registry, TOKEN};
use crate::support::servers::address;
use crate::{lending, outside};

fn with_secret(scratch: &Scratch, host: &str, more: &[&str], script: &str) -> Assert {
    let (variable, rule) = (format!("TOKEN={TOKEN}"), format!("TOKEN={host}"));
    // The name must be unknown inside, or a client that knows no proxies would not ask the resolver.
    let flags = ["--secret", &rule, "--deny", "/etc/hosts"];
    lending(scratch, &[&[&*variable], more].concat(), &flags, script)
}

pub fn clients() {
    let scratch = Scratch::with_repository();
    let (registry, _server) = Registry::private(&scratch, 6, "api.example");
    scratch.write("registry/page", "served\n");
    publish_modules(&scratch, &registry);
    publish_wheels(&scratch, &registry);
    outside(
        &scratch,
        "git commit -qm served --allow-empty; git clone -q --bare . ../registry/app; git -C ../registry/app update-server-info",
    );
    scratch.write("project/Get.java", r#"class Get { public static void main(String[] it) throws Exception {
        var to = new java.net.URL(it[0]).openConnection(); to.setRequestProperty("X-Api-Key", System.getenv("TOKEN"));
        to.getInputStream().transferTo(System.out); } }"#);
    for client in [
        "curl -fsS -H \"Authorization: Bearer $TOKEN\" $url/page",
        "curl -fsS -u someone:$TOKEN $url/page",
        "git clone -q $url/app; git -C app log --format=%s",
        "node -e \"fetch('$url/page', {headers: {authorization: 'token $TOKEN'}}).then(it => it.text()).then(console.log)\"",
        "python3 -c \"from urllib.request import *; print(urlopen(Request('$url/page', headers={'X-Api-Key': '$TOKEN'})).read())\"",
        "uv pip install -q --target lib --index-url https://me:$TOKEN@api.example cold && echo served",
        "GOSUMDB=off GOPROXY=https://me:$TOKEN@api.example go mod download example.org/cold@v1.0.0 && echo served",
        "java Get.java $url/page",
    ] {
        let script = format!("url={}; echo $TOKEN; {client}", registry.url);
        let served = contains("served").and(contains(TOKEN).not());
        with_secret(&scratch, "api.example", &[], &script).success().stdout(served);
    }
    with_secret(&scratch, "api.example", &[], "curl -sS -u me:another https://api.example/page")
        .stdout(contains("not this sandbox's"))
        .stderr(contains("the broker did not pass a request on to api.example:443"));
    assert!(scratch.printed(&["log"]).contains("GET /page"));
}

pub fn chained() {
    let scratch = Scratch::new();
    let _server = Registry::private(&scratch, 7, "chained.example");
    scratch.write("registry/page", "served\n");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let variable = format!("HTTPS_PROXY=http://{}", listener.local_addr().unwrap());
    let company = std::thread::spawn(move || {
        let (mut client, server) =
            (&listener.accept().unwrap().0, &TcpStream::connect((address(7), 443)).unwrap());
        let asked = read_request(client).unwrap().0;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || std::io::copy(&mut { server }, &mut { client }));
            drop((
                std::io::copy(&mut client, &mut { server }),
                server.shutdown(std::net::Shutdown::Both),
            ));
        });
        asked
    });
    let script = "curl -fsS -u me:$TOKEN https://chained.example/page";
    with_secret(&scratch, "chained.example", &[&variable], script).stdout("served\n");
    crate::support::eventually("the company's proxy was used", || company.is_finished());
    assert_eq!(company.join().unwrap(), "chained.example:443");
}

fn installs(scratch: &Scratch, script: &str) {
    home_stays(scratch, || {
        drop(lending(scratch, &[], &[], script).success().stdout(contains("cold")))
    });
}

pub fn npm() {
    let scratch = Scratch::with_repository();
    let (registry, _server) = Registry::private(&scratch, 8, "npm.example");
    registry.publish_to_npm(&scratch, "cold", "console.log('cold')");
    scratch.write(".npmrc", format!("\u{feff}registry=https://npm.example/\r\n//npm.example/:_authToken={TOKEN}\r\naudit=false\r\nupdate-notifier=false"));
    scratch.write("project/package.json", r#"{"name": "app", "version": "1.0.0"}"#);
    installs(&scratch, "npm add cold; npx cold");
    lending(&scratch, &[], &[], "npm publish")
        .failure()
        .stderr(contains("lent only for downloads"));

    // With a rule of its own, the same token may do more.
    with_secret(&scratch, "npm.example", &[], "grep -q $TOKEN ~/.npmrc; npm publish || true")
        .success()
        .stderr(contains("lent only for downloads").not());
}

pub fn python() {
    let scratch = Scratch::with_repository();
    let (registry, _server) = Registry::private(&scratch, 9, "pypi.example");
    publish_wheels(&scratch, &registry);
    let url = format!("https://me:{TOKEN}@pypi.example");
    scratch.write(".config/pip/pip.conf", format!("[global]\nindex-url = {url}\n"));
    scratch.write(".config/uv/uv.toml", format!("[[index]]\nurl = '{url}'\ndefault = true"));
    scratch.write("project/requirements.txt", "cold");
    installs(
        &scratch,
        "pip install --disable-pip-version-check --target by-pip cold >&2; uv pip install --target by-uv cold; ls by-pip/cold.py by-uv/cold.py",
    );
}

pub fn cargo() {
    let scratch = Scratch::with_repository();
    let (registry, _server) = Registry::private(&scratch, 10, "crates.example");
    publish_crates(&scratch, &registry);
    registry.publish(&scratch, r#"sed -i 's/^{/{"auth-required":true,/' config.json"#);
    scratch.write(".cargo/credentials.toml", format!("registries.ours.token = '{TOKEN}'"));
    scratch.write(".cargo/config.toml", "registries.ours.index = 'sparse+https://crates.example/'");
    scratch.write("project/Cargo.toml", "package = { name = 'app', edition = '2024' }\ndependencies.cold = { version = '1', registry = 'ours' }");
    scratch.write("project/src/lib.rs", "");
    installs(&scratch, "cargo fetch; cargo tree");
}
