//! Programs that other sandboxes are known to break.

use predicates::str::contains;

use crate::support::Scratch;
use crate::support::registry::Registry;
use crate::{inside, outside};

pub fn scaffolding() {
    for (script, made) in [
        ("cargo init -q --name app; cargo run -q", "Cargo.toml"),
        ("npm init -y", "package.json"),
        ("go mod init app", "go.mod"),
        ("uv init --vcs none", "pyproject.toml"),
    ] {
        let scratch = Scratch::new();
        inside(&scratch, script);
        assert!(scratch.project_names().contains(&made.to_owned()));
    }
    let scratch = Scratch::new();
    let registry = Registry::start(&scratch);
    let only_if_empty = "const fs = require('fs'); if (fs.readdirSync('.').length) throw 'not empty'; fs.writeFileSync('made', '')";
    registry.publish_to_npm(&scratch, "create-app", only_if_empty);
    scratch.write(".npmrc", format!("registry={}", registry.url));
    scratch.printed(&["allow", "--node"]);
    inside(&scratch, "npm create -y app");
    assert_eq!(scratch.project_names(), ["made"]);
}

pub fn jj() {
    for colocation in ["--colocate", "--no-colocate"] {
        let scratch = Scratch::new();
        outside(
            &scratch,
            &format!("jj git init {colocation}; touch file; jj commit -m first-change"),
        );
        let script = "jj --ignore-working-copy log; jj --ignore-working-copy diff -r @-; ! touch .jj/repo/config.toml; ! jj new";
        inside(&scratch, script).stdout(contains("first-change"));
        outside(&scratch, "jj status").stdout(contains("no changes"));
    }
}

pub fn pre_commit() {
    let scratch = Scratch::with_repository();
    let hook = "{id: a, name: a, entry: echo the-hook-ran, language: system, verbose: true}";
    scratch.write(
        "project/.pre-commit-config.yaml",
        format!("repos: [{{repo: local, hooks: [{hook}]}}]"),
    );
    outside(&scratch, "pre-commit install");
    scratch.printed(&["allow", "--git", "commit"]);
    inside(&scratch, "git add -A; git commit -m first").stderr(contains("the-hook-ran"));
}

pub fn processes() {
    let python = "import multiprocessing as m, socket; print(m.Pool(2).map(abs, [-1]), m.Manager().list([2])); socket.socket(socket.AF_UNIX).bind('/tmp/s')";
    let node = "console.log(require('child_process').execSync('echo 3').toString())";
    inside(&Scratch::new(), &format!("python3 -c \"{python}\"; node -e \"{node}\""))
        .stdout("[1] [2]\n3\n\n");
}

pub fn chromium() {
    let scratch = Scratch::new();
    scratch.write("project/page.html", "<script>document.write(6 * 7)</script>");
    let script = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom page.html";
    inside(&scratch, script).stdout(contains("42"));
}

pub fn mise() {
    let scratch = Scratch::new();
    scratch
        .write_program(".local/share/mise/installs/node/99.0.0/bin/node", "echo through-the-shim");
    scratch.write(".config/mise/config.toml", "[tools]\nnode = '99.0.0'\n[env]\nKEY = 'the-token'");
    outside(&scratch, "mise reshim");
    inside(&scratch, "node; ! grep -rqs the-token ~").stdout("through-the-shim\n");
}
