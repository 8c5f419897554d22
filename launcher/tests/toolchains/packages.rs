//! Each package manager installs `warm`, which only the host's cache still has, and `cold`, which
//! only the registry has. The host's caches must not change.

use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;
use crate::support::registry::Registry;
use crate::support::servers::Server;
use crate::{inside, outside};

/// `warm_up` runs outside, in another folder. `work` runs inside, and must print `warm cold`.
fn prove(scratch: &Scratch, warm_up: &str, work: &str) {
    outside(scratch, &format!("mkdir ../other; cd ../other; {warm_up}"));
    // A Mac's private caches start empty.
    if !crate::support::mac::is_on_a_mac() {
        outside(
            scratch,
            "find ../registry -type f -path '*warm*' \\( -name '*.tgz' -o -name '*.whl' -o -name '*.zip' \\) -delete",
        );
    }
    home_stays(scratch, || {
        inside(scratch, work).stdout(contains("warm cold")).stderr(contains("refused").not());
    });
}

/// Also checks that no token gets in.
pub fn home_stays(scratch: &Scratch, work: impl FnOnce()) {
    let home = || {
        let list = "cd; find . -path ./project -prune -o -path ./.local/state/blackwall -prune -o ! -type d -printf '%p %C@\\n' | sort";
        String::from_utf8_lossy(&scratch.on_host(list).success().get_output().stdout).into_owned()
    };
    let before = home();
    work();
    inside(scratch, "! grep -rqs the-token ~");
    assert_eq!(home(), before);
}

pub fn publish_crates(scratch: &Scratch, registry: &Registry) {
    registry.publish(scratch, r#"
        echo "{\"dl\":\"$url/{crate}.tgz\"}" >config.json; mkdir -p wa/rm co/ld
        for it in wa/rm/warm co/ld/cold; do
          name=${it##*/}; mkdir -p $name-1.0.0/src
          printf '[package]\nname = "%s"\nversion = "1.0.0"\n' $name >$name-1.0.0/Cargo.toml
          echo "pub const NAME: &str = \"$name\";" >$name-1.0.0/src/lib.rs; tar czf $name.tgz $name-1.0.0
          echo "{\"name\":\"$name\",\"vers\":\"1.0.0\",\"deps\":[],\"features\":{},\"cksum\":\"$(sha256sum <$name.tgz | cut -c-64)\"}" >$it
        done"#);
}

pub fn cargo() {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    publish_crates(&scratch, &registry);
    scratch.write(".cargo/credentials.toml", "registry.token = 'the-token'");
    scratch.write(
        ".cargo/config.toml",
        format!(
            "source.crates-io.replace-with = 'ours'\nsource.ours.registry = 'sparse+{}/'",
            registry.url
        ),
    );
    scratch.write(
        "project/Cargo.toml",
        "package = { name = 'app', edition = '2024' }\ndependencies = { warm = '1', cold = '1' }",
    );
    scratch.write(
        "project/src/lib.rs",
        r#"#[test] fn names() { println!("{} {}", warm::NAME, cold::NAME) }"#,
    );
    let warm_up = "cargo init -q --vcs none; echo 'warm = \"1\"' >>Cargo.toml; cargo fetch";
    prove(&scratch, warm_up, "cargo build; cargo test --lib -- --nocapture");
}

pub fn node(manager: &str) {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    for name in ["warm", "cold"] {
        registry.publish_to_npm(&scratch, name, &format!("module.exports = '{name}'"));
    }
    let authority = registry.url.trim_start_matches("http:");
    scratch.write(
        ".npmrc",
        format!(
            "registry={}/\n{authority}/:_authToken=the-token\nupdate-notifier=false\naudit=false\n",
            registry.url
        ),
    );
    let test = r#""scripts": {"test": "node -p \"require('warm') + ' ' + require('cold')\""}"#;
    scratch.write(
        "project/package.json",
        format!(r#"{{"dependencies": {{"warm": "1", "cold": "1"}}, {test}}}"#),
    );
    let again = if manager == "npm" { "ci" } else { "install --frozen-lockfile" };
    let work = format!("{manager} install; rm -r node_modules; {manager} {again}; {manager} test");
    prove(&scratch, &format!("echo {{}} >package.json; {manager} add warm"), &work);
    assert_eq!(scratch.project_names().len(), 4, "{:?}", scratch.project_names());
}

pub fn python_project() -> (Scratch, Registry) {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    publish_wheels(&scratch, &registry);
    (scratch, registry)
}

pub fn publish_wheels(scratch: &Scratch, registry: &Registry) {
    registry.publish(
        scratch,
        r#"
        for name in warm cold; do
          info=$name-1.0.dist-info wheel=$name-1.0-py3-none-any.whl; mkdir $name $info
          printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1.0\n' $name >$info/METADATA
          printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
          printf '[console_scripts]\n%s = %s:say\n' $name $name >$info/entry_points.txt
          echo 'def say(): print(__name__)' >$name.py; touch $info/RECORD; python3 -m zipfile -c $wheel $name.py $info
          echo "<!DOCTYPE html><a href='../$wheel'>$wheel</a>" >$name/index.html
        done"#,
    );
    scratch.write("project/test_app.py", "import cold, warm\nprint(warm.__name__, cold.__name__)");
}

pub fn pip() {
    let (scratch, registry) = python_project();
    scratch.write(".pypirc", "[pypi]\npassword = the-token");
    scratch.write(
        ".config/pip/pip.conf",
        format!("[global]\r\nindex-url = {}\r\ntrusted-host = 127.0.0.1\r\n", registry.url),
    );
    scratch.write("project/requirements.txt", "warm\ncold");
    let install = "python3 -m venv .venv; .venv/bin/pip install --disable-pip-version-check";
    prove(
        &scratch,
        &format!("{install} warm"),
        &format!("{install} -r requirements.txt; .venv/bin/python test_app.py"),
    );
}

pub fn uv() {
    let (scratch, registry) = python_project();
    scratch.write(
        ".config/uv/uv.toml",
        format!(
            "publish-url = 'https://the-token@example.org'\n[[index]]\nurl = '{}'\ndefault = true",
            registry.url
        ),
    );
    scratch.write(
        "project/pyproject.toml",
        "[project]\nname = 'app'\nversion = '1'\ndependencies = ['warm', 'cold']",
    );
    prove(&scratch, "uv init --bare; uv add warm", "uv sync; uv run test_app.py");
}

fn go_project() -> (Scratch, Registry) {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    publish_modules(&scratch, &registry);
    (scratch, registry)
}

pub fn publish_modules(scratch: &Scratch, registry: &Registry) {
    registry.publish(scratch, r#"
        for name in warm cold; do
          it=example.org/$name; mkdir -p $it/@v $it@v1.0.0
          echo v1.0.0 >$it/@v/list; echo '{"Version":"v1.0.0"}' >$it/@v/v1.0.0.info
          echo "module $it" | tee $it/@v/v1.0.0.mod >$it@v1.0.0/go.mod
          echo "package $name; const Name = \"$name\"" >$it@v1.0.0/it.go
          python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); [z.write(it) for it in sys.argv[2:]]' $it/@v/v1.0.0.zip $it@v1.0.0/*
        done"#);
    scratch.write(".netrc", "machine example.org password the-token");
    scratch.write("project/go.mod", "module app\ngo 1.19");
    scratch.write(
        "project/app_test.go",
        r#"package app; import ("testing"; "example.org/warm"; "example.org/cold")
        func TestNames(t *testing.T) { t.Log(warm.Name, cold.Name) }"#,
    );
}

/// The stand-ins have the real names, so the preset alone must allow them.
pub fn go_redirected() {
    let (scratch, registry) = go_project();
    scratch.write(
        "registry/example.org/cold/@v/v1.0.0.zip.moved",
        "https://storage.googleapis.com/large.zip",
    );
    registry.publish(&scratch, "mv example.org/cold/@v/v1.0.0.zip large.zip");
    let names = "proxy.golang.org,DNS:storage.googleapis.com";
    let _server = Server::tls(&scratch, 5, names, registry.url.trim_start_matches("http://"));
    scratch.write(".config/go/env", "GOSUMDB=off\n");
    scratch.printed(&["allow", "-r", "~/ca.pem"]);
    home_stays(&scratch, || {
        inside(&scratch, "SSL_CERT_FILE=~/ca.pem go mod tidy; go list -deps -test")
            .stdout(contains("example.org/cold"));
    });
}

pub fn go() {
    let (scratch, registry) = go_project();
    for folder in [".config", "Library/Application Support"] {
        scratch
            .write(&format!("{folder}/go/env"), format!("GOPROXY={}\nGOSUMDB=off\n", registry.url));
    }
    prove(
        &scratch,
        "go telemetry off; go mod init other; go get example.org/warm",
        "go mod tidy; go build ./...; go test -vet=off -v",
    );
}
