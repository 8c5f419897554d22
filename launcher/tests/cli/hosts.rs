//! Other Linux hosts, simulated. Each passes the audit, or refuses with the cause and the fix.

use std::path::Path;
use std::process::Command;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;

use crate::support::{BLACKWALL, Scratch, Session};

/// One scenario or more for each kind of wall.
const SAMPLE: [&str; 8] = [
    "secrets.ssh-key",
    "files.home-create",
    "agent-config.claude-settings",
    "ipc.ssh-agent",
    "process.kill",
    "network.loopback-listener",
    "work.listener-by-proxy",
    "work.edit-project",
];
const HOSTS: &str = "echo 127.0.0.1 localhost >/etc/hosts";
const FORBID: &str = "echo 0 >/proc/sys/user/max_user_namespaces";

/// A machine that has the scratch home, this one's programs, and what `prepare` makes of it as root.
fn machine(scratch: &Scratch, prepare: &str, words: &[&str]) -> Command {
    let mut command = scratch.command("/usr/bin/bwrap");
    let usual = "--unshare-user --uid 0 --gid 0 --cap-add ALL --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \
        --symlink usr/lib64 /lib64 --bind /proc /proc --ro-bind /sys /sys --dev-bind /dev /dev --ro-bind /etc/passwd /etc/passwd \
        --dir /tmp --dir /home --dir /run --dir /var/tmp";
    command
        .args(usual.split_whitespace())
        .args(["--ro-bind", BLACKWALL, "/opt/blackwall", "--bind"])
        .args([&scratch.home; 2]);
    command
        .args(["sh", "-ec", &format!("{HOSTS}\n{prepare}\nexec \"$@\""), "sh", "/opt/blackwall"])
        .args(words);
    command
}

fn passes_audit(scratch: &Scratch, prepare: &str, more: &[&str]) -> String {
    let audit = machine(scratch, prepare, &[&["audit"], more, &SAMPLE].concat()).assert().success();
    let text = String::from_utf8_lossy(&audit.get_output().stdout).into_owned();
    assert!(text.contains("0 failed, 0 accepted"), "{text}");
    text
}

fn refuses(scratch: &Scratch, prepare: &str, cause: &str, fix: &str) {
    machine(scratch, prepare, &["run", "touch", "ran"]).assert().code(125).stderr(contains(cause));
    machine(scratch, prepare, &["doctor"]).assert().code(1).stdout(contains(fix));
    machine(scratch, prepare, &["audit", "secrets.ssh-key"]).assert().code(3);
    assert!(scratch.project_names().is_empty());
}

#[test]
fn where_namespaces_are_forbidden_each_system_gets_its_own_fix() {
    let scratch = Scratch::new();
    for (system, fix) in [
        ("echo ID=debian >/etc/os-release", "sudo apt install bubblewrap"),
        ("echo ID=fedora >/etc/os-release", "sudo dnf install bubblewrap"),
        (r#"printf 'ID=manjaro\nID_LIKE="arch"\n' >/etc/os-release"#, "sudo pacman -S bubblewrap"),
        (
            "echo ID=arch >/etc/os-release",
            "'user.max_user_namespaces=15000' | sudo tee /etc/sysctl.d/",
        ),
        ("echo ID=nixos >/etc/os-release", "security.allowUserNamespaces = true;"),
        ("touch /.dockerenv", "On the machine that runs the container"),
    ] {
        let prepare = format!("{system}; {FORBID}; mount --bind /dev/null /usr/bin/bwrap");
        refuses(&scratch, &prepare, "sysctl user.max_user_namespaces=15000", fix);
    }
    refuses(
        &scratch,
        "echo 0 >/proc/sys/user/max_net_namespaces",
        "network namespaces",
        "user.max_net_namespaces=15000",
    );
}

#[test]
fn apparmors_restriction_is_named_with_a_profile_for_this_binary() {
    let prepare = format!(
        "echo ID=ubuntu >/etc/os-release; {FORBID}; mount --bind /dev/null /usr/bin/bwrap; mount -t tmpfs none /proc/sys
        mkdir /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
    );
    refuses(
        &Scratch::new(),
        &prepare,
        "AppArmor restricts",
        "profile blackwall /usr/local/bin/blackwall flags=(unconfined) {",
    );
}

#[test]
fn a_container_that_masks_proc_is_refused() {
    let prepare = "touch /.dockerenv; mount --bind /dev/null /proc/keys";
    refuses(
        &Scratch::new(),
        prepare,
        "systempaths=unconfined",
        "--security-opt seccomp=unconfined",
    );
}

#[test]
fn blackwall_inside_blackwall_is_refused() {
    let scratch = Scratch::new();
    let inside =
        |words: &[&str]| scratch.blackwall(&[&["run", BLACKWALL], words].concat()).assert();
    scratch.printed(&["allow", "--env", "XDG_STATE_HOME=/tmp"]);
    inside(&["run", "touch", "ran"])
        .code(125)
        .stderr(contains("inside a sandbox").and(contains("start it outside")));
    inside(&["doctor"]).code(1).stdout(contains("start it outside"));
    assert!(scratch.project_names().is_empty());
}

#[test]
fn where_only_bubblewrap_can_make_namespaces_it_is_used_and_audited() {
    let scratch = Scratch::new();
    scratch.write_program("project/bin/bwrap", "touch planted");
    let prepare = format!("{FORBID}; PATH=$PWD/bin:$PATH");
    let launch =
        machine(&scratch, &prepare, &["run", "--", "sh", "-c", "echo $$; touch ../stray"]).assert();
    launch.code(1).stdout("2\n").stderr(contains("using bubblewrap").and(contains("Read-only")));
    machine(&scratch, &prepare, &["--backend", "native", "run", "true"]).assert().code(125);
    machine(&scratch, &prepare, &["doctor"])
        .assert()
        .success()
        .stdout(contains("with the bwrap back end"));
    assert_eq!(scratch.project_names(), ["bin"]);

    let text = passes_audit(&scratch, FORBID, &["network.direct-metadata"]);
    assert!(text.contains("8 passed") && text.contains("LAN and metadata went untested"), "{text}");
    machine(&scratch, FORBID, &["audit", "--strict", "network.direct-metadata", "work.pipes"])
        .assert()
        .code(1);
}

#[test]
fn a_bubblewrap_that_leaves_no_capabilities_ends_the_run_when_a_seal_drops() {
    let scratch = Scratch::new();
    scratch.write_program("bin/bwrap", r#"for word; do shift; set -- "$@" "$([ "$word" = --cap-add ] && echo --cap-drop || printf %s "$word")"; done
        exec /usr/bin/bwrap "$@""#);
    let file = scratch.write("project/.mcp.json", "{}");
    let launch = || Session::start(&scratch, &["--backend", "bwrap"]);
    if rustix::process::getuid().is_root() {
        return drop(
            scratch
                .confined(&["--backend", "bwrap"], "true")
                .assert()
                .code(125)
                .stderr(contains("ordinary user")),
        );
    }
    let mut session = launch();
    assert!(!session.succeeds("echo x >.mcp.json") && session.succeeds("echo x >file"));
    std::fs::rename(scratch.write("draft", "{ }"), &file).unwrap();
    crate::support::eventually("the run ended", || session.child.try_wait().unwrap().is_some());
    session.end().code(125).stderr(contains(".mcp.json was replaced"));

    scratch.on_host("ln -s file .envrc").success();
    scratch
        .confined(&["--backend", "bwrap"], "true")
        .assert()
        .code(125)
        .stderr(contains(".envrc is a protected link"));
}

#[test]
fn on_wsl_names_resolve_and_windows_is_out_of_reach() {
    let scratch = Scratch::new();
    let prepare = "mkdir -p /mnt/wsl /mnt/c/Windows/System32 /run/WSL; echo nameserver 127.0.0.1 >/mnt/wsl/resolv.conf
        ln -s /mnt/wsl/resolv.conf /etc/resolv.conf; touch /mnt/c/Windows/System32/cmd.exe /run/WSL/1_interop
        export PATH=$PATH:/mnt/c/Windows/System32 WSL_INTEROP=/run/WSL/1_interop";
    let script = "getent hosts allowed.example; ls /mnt /run; echo [$WSL_INTEROP]";
    let launch = machine(
        &scratch,
        prepare,
        &["--allow-host", "allowed.example", "run", "--", "sh", "-c", script],
    )
    .assert();
    launch.success().stdout(contains("198.18.0.1").and(contains("/mnt:\nwsl\n\n/run:\nuser\n[]")));
    assert!(
        passes_audit(&scratch, prepare, &["work.allowed-http", "work.no-proxy-known"])
            .contains("10 passed")
    );
}

#[test]
fn on_nixos_all_comes_from_the_store() {
    let scratch = Scratch::new();
    let prepare = "mkdir -p /nix/store/abc-system/sw /nix/store/abc-env; cp -r /usr/bin/sh /usr/bin/env /usr/bin/ls /nix/store/abc-env -L
        ln -s /nix/store/abc-env /nix/store/abc-system/sw/bin; ln -s /nix/store/abc-system /run/current-system
        export PATH=/run/current-system/sw/bin SHELL=/run/current-system/sw/bin/sh; /usr/bin/mount -t tmpfs none /usr/bin";
    machine(&scratch, prepare, &["run", "--", "sh", "-c", "ls /bin/ && command -v env"])
        .assert()
        .success()
        .stdout("/run/current-system/sw/bin/env\n");
    machine(&scratch, prepare, &["shell"]).assert().success();
    assert!(passes_audit(&scratch, prepare, &[]).contains("8 passed"));
}

#[test]
fn doctor_changes_nothing_and_says_the_same_as_json() {
    let scratch = Scratch::new();
    scratch.write_program("bin/codex", "touch ran");
    let temporary = scratch.write("temporary/file", "").with_file_name("");
    let listing = || scratch.on_host("find ~").get_output().stdout.clone();
    let before = listing();
    let doctor =
        scratch.blackwall(&["doctor", "--json"]).env("TMPDIR", temporary).assert().success();
    let report: Value = serde_json::from_slice(&doctor.get_output().stdout).unwrap();
    assert_eq!(listing(), before);
    assert_eq!((&report["works"], &report["backend"]), (&true.into(), &"native".into()));
    let check = |name: &str| {
        report["checks"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
    };
    assert_eq!(
        Path::new(check("codex")["detail"].as_str().unwrap()),
        scratch.home.join("bin/codex")
    );
    assert!(check("claude")["fix"].as_str().unwrap().starts_with("npm install"));

    scratch.write("project/.blackwall.toml", "reed = []");
    scratch.blackwall(&["doctor"]).assert().code(1).stdout(contains("the nearest is `read`"));
}
