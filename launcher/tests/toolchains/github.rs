//! `--github` with the real git and gh. Git's own server stands in for GitHub.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;
use crate::support::network::read_request;
use crate::support::registry::{TOKEN, demand_token};
use crate::support::servers::Server;
use crate::{lending, outside};

/// A request to the API is answered with its own path.
fn serve(mut stream: TcpStream, mut git: Command) -> Option<()> {
    let (target, head, body) = read_request(&stream)?;
    demand_token(&stream, &head)?;
    write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n").ok()?;
    if target.starts_with("/repos/") {
        if target.contains("/issues?per_page") {
            let next = "https://api.github.com/repositories/7/issues?page=2";
            write!(stream, "Link: <{next}>; rel=\"next\"\r\n").ok()?;
        }
        return write!(stream, "\r\n{target}").ok();
    }
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let kind = format!("application/x-{}-request", path.rsplit('/').next()?);
    git.envs([("PATH_INFO", path), ("QUERY_STRING", query), ("CONTENT_TYPE", &kind)]);
    git.env("REQUEST_METHOD", head.split(' ').next()?).stdin(Stdio::piped());
    let mut child = git.stdout(std::os::fd::OwnedFd::from(stream)).spawn().ok()?;
    child.stdin.take()?.write_all(&body).ok()?;
    child.wait().ok().map(drop)
}

pub fn one_repository() {
    let scratch = Scratch::with_repository();
    outside(
        &scratch,
        "git commit -qm first --allow-empty; git remote add origin git@github.com:owner/app.git
        for it in app other; do git clone -q --bare . ../served/owner/$it.git; done",
    );
    scratch.write(".config/gh/hosts.yml", format!("github.com:\r\n  oauth_token: {TOKEN}\r\n"));
    let (listener, root) = (TcpListener::bind("127.0.0.1:0").unwrap(), scratch.home.join("served"));
    let plain = listener.local_addr().unwrap().to_string();
    let _server = Server::tls(&scratch, 11, "github.com,DNS:api.github.com", &plain);
    std::thread::spawn(move || {
        for stream in listener.incoming().take(100).flatten() {
            let mut git = Command::new("/usr/bin/git");
            git.arg("http-backend").env_clear().env("GIT_PROJECT_ROOT", &root);
            git.envs([("GIT_HTTP_EXPORT_ALL", "1"), ("REMOTE_USER", "me")]);
            serve(stream, git);
        }
    });
    let run = |script| {
        lending(&scratch, &[], &["--git", "commit", "--github", "owner/app:agent/*"], script)
    };

    run("git fetch -q; git commit -qm inside --allow-empty; git push -q origin HEAD:refs/heads/agent/x; env; cat ~/.config/gh/* || true")
        .success()
        .stdout(contains("GH_TOKEN").and(contains(TOKEN).not()));
    run("gh api repos/owner/app/pulls -f head=agent/x -f base=main -f title=It")
        .stdout("/repos/owner/app/pulls");
    run("gh api --paginate repos/owner/app/issues").success().stdout(contains("app/issues?page=2"));
    for (script, why) in [
        ("git push origin HEAD:main HEAD:refs/heads/agent/y", "refs/heads/main is no branch that"),
        ("git push origin HEAD:refs/tags/v1", "refs/tags/v1 is no branch that"),
        ("git push origin :agent/x", "lets nothing be deleted"),
        ("git push git@github.com:owner/other.git HEAD:refs/heads/agent/x", "only for owner/app"),
        ("gh pr list", "gh api repos/owner/app/pulls"),
    ] {
        run(script).failure().stderr(contains(why));
    }
    outside(&scratch, "cd ../served/owner; for it in *; do git -C $it for-each-ref --format='%(refname) %(subject)'; done")
        .stdout("refs/heads/agent/x inside\nrefs/heads/main first\nrefs/heads/main first\n");
}
