//! Real network clients, against stand-in servers. The recipes are those of docs/network.md.

use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;
use crate::support::registry::Registry;
use crate::support::servers::{self, Server, address};
use crate::{inside, outside};

pub fn prepare() {
    servers::prepare(
        &[
            "web.example",
            "db.example",
            "git.example",
            "ssh.example",
            "proxy.golang.org storage.googleapis.com",
            "api.example",
            "chained.example",
            "npm.example",
            "pypi.example",
            "crates.example",
            "github.com api.github.com",
        ],
        "",
    );
    servers::cover(
        "/etc/passwd",
        "root:x:0:0::/root:/bin/sh\nblackwall-test:x:1000:1000::/nonexistent:/bin/sh\n",
    );
}

/// The names must be unknown inside, or the resolver there would not be asked.
fn allowing(scratch: &Scratch, grants: &[&str]) {
    scratch.printed(&[&["allow", "--deny", "/etc/hosts"], grants].concat());
}

pub fn runtimes() {
    let scratch = Scratch::new();
    let registry = Registry::start(&scratch);
    scratch.write("registry/page", "served\n");
    let listen = format!("TCP-LISTEN:80,bind={},fork,reuseaddr", address(1));
    let _server = Server::start(
        scratch.command("socat").args([listen, registry.url.replace("http://", "TCP:")]),
        (address(1), 80),
    );
    allowing(&scratch, &["web.example"]);
    let fetch = |host| {
        format!(
            "env -i $(command -v node) -e \"fetch('http://{host}/page').then(it => it.text()).then(console.log, it => console.log(it.cause.code))\""
        )
    };
    inside(&scratch, &fetch("web.example")).stdout("served\n\n");
    inside(&scratch, &fetch("db.example"))
        .stdout("ENOTFOUND\n")
        .stderr(contains("blackwall allow db.example"));
    let main = "new java.net.URL(\"http://web.example/page\").openStream().transferTo(System.out);";
    scratch.write(
        "project/Get.java",
        format!(
            "class Get {{ public static void main(String[] it) throws Exception {{ {main} }} }}"
        ),
    );
    inside(&scratch, "java Get.java").stdout("served\n");
}

pub fn database() {
    let scratch = Scratch::new();
    let options = ["--bind", &address(2).to_string(), "--protected-mode", "no", "--save", ""];
    let _server = Server::start(scratch.command("redis-server").args(options), (address(2), 6379));
    allowing(&scratch, &["db.example:6379"]);
    inside(&scratch, "redis-cli -h db.example ping; ! redis-cli -h db.example -p 6380 ping")
        .stdout("PONG\n");
}

pub fn git_over_https() {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    outside(
        &scratch,
        "git commit -qm theirs --allow-empty; git clone -q --bare . ../registry/app; git -C ../registry/app update-server-info",
    );
    let _server =
        Server::tls(&scratch, 3, "git.example", registry.url.trim_start_matches("http://"));
    let authority = format!("GIT_SSL_CAINFO={}/ca.pem", scratch.home.display());
    allowing(
        &scratch,
        &[
            "git.example",
            "--git",
            "commit",
            "-r",
            "~/ca.pem",
            "--env",
            &authority,
            "--env",
            "GIT_TOKEN=the-token",
        ],
    );
    outside(
        &scratch,
        "git config credential.https://git.example.helper '!f() { echo username=git; echo password=$GIT_TOKEN; }; f'",
    );
    let script = "git fetch -q https://git.example/app main:fetched; git log --format=%s fetched; echo url=https://git.example | git credential fill";
    inside(&scratch, script).stdout(contains("theirs").and(contains("password=the-token")));
}

pub fn git_over_ssh() {
    let scratch = Scratch::with_repository();
    let home = scratch.home.display();
    outside(&scratch, "cd; git init -q --bare origin; mkdir .ssh; for it in host .ssh/deploy; do ssh-keygen -qN '' -t ed25519 -f $it; done
        echo ssh.example $(cat host.pub) >.ssh/known_hosts");
    let config = format!(
        "ListenAddress {}\nHostKey {home}/host\nAuthorizedKeysFile {home}/.ssh/deploy.pub\nStrictModes no\nPidFile none",
        address(4)
    );
    let _server = Server::start(
        scratch.command("/usr/sbin/sshd").arg("-Df").arg(scratch.write("sshd", config)),
        (address(4), 22),
    );
    let agent = format!("{home}/agent");
    // The agent ends with its command, which waits for the test's folder to go.
    outside(&scratch, &format!("timeout 100 ssh-agent -a {agent} sh -c 'ssh-add -q ~/.ssh/deploy; touch ~/ready; while [ -e ~/ready ]; do sleep 0.2; done' >/dev/null 2>&1 &
        timeout 30 sh -c 'until [ -e ~/ready ]; do sleep 0.05; done'"));
    allowing(
        &scratch,
        &[
            "ssh.example:22",
            "--git",
            "commit",
            "--socket",
            &agent,
            "--env",
            &format!("SSH_AUTH_SOCK={agent}"),
            "-r",
            "~/.ssh/known_hosts",
        ],
    );
    let ssh = "GIT_SSH_COMMAND=\"ssh -F none -o UserKnownHostsFile=$HOME/.ssh/known_hosts\"";
    inside(
        &scratch,
        &format!(
            "git commit -qm pushed --allow-empty; {ssh} git push -q ssh.example:{home}/origin main; ! cat ~/.ssh/deploy"
        ),
    );
    outside(&scratch, "git -C ../origin log --format=%s main").stdout("pushed\n");
}
