//! Importing Claude Code's and sandbox-runtime's settings.

use assert_cmd::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::support::Scratch;

/// The config as data, and the remarks. The config must load on a machine that lacks its paths.
fn import(file: &str, text: impl ToString) -> (Value, String) {
    let scratch = Scratch::new();
    let path = scratch.write(file, text.to_string());
    let output = scratch
        .blackwall(&["import", path.to_str().unwrap()])
        .assert()
        .success()
        .get_output()
        .clone();
    scratch.write("imported.toml", &output.stdout);
    scratch.confined(&["--config", "../imported.toml"], "true").assert().success();
    (toml::from_slice(&output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn names_all(remarks: &str, parts: &[&str]) {
    for part in parts {
        assert!(remarks.contains(part), "{part} is not in\n{remarks}");
    }
}

#[test]
fn the_sandbox_block_and_the_permission_rules_keep_their_meaning() {
    let (config, remarks) = import(
        "project/.claude/settings.json",
        json!({
            "sandbox": {
                "enabled": true,
                "filesystem": {"allowWrite": [".", "~/out/", "//srv/data/**"], "allowRead": ["../docs"], "denyRead": ["~/**.key"], "denyWrite": ["./dist"]},
                "network": {"allowedDomains": ["*.Docs.example", "db.example:5432"], "deniedDomains": ["up.docs.example"]},
                "credentials": {"files": [{"path": "~/.vault", "mode": "mask"}]},
            },
            "permissions": {
                "allow": ["Edit(//var/tmp/build)", "WebFetch(domain:API.example.)"],
                "deny": ["Read(.env)", "Read(./secrets/**)", "Edit(/schema)", "WebFetch(domain:ads.*.example.org)", "Bash(curl *)"],
            },
        }),
    );
    assert_eq!(
        config,
        json!({
            "version": 1,
            "read": ["../docs"],
            "write": ["~/out", "/srv/data", "/var/tmp/build"],
            "deny": ["~/**/*.key", "~/.vault", ".env", "**/.env", "secrets"],
            "deny-write": ["dist", "schema"],
            "allow-host": ["*.docs.example", "db.example:5432", "api.example"],
            "deny-host": ["up.docs.example", "*.example.org"],
        })
    );
    names_all(
        &remarks,
        &["Bash(curl *) is NOT imported", "widened to *.example.org", "ports 80 and 443"],
    );
}

#[test]
fn each_mistake_is_named_and_grants_nothing() {
    let (config, remarks) = import(
        "careless.json",
        r#"{ /* by hand */ "sandbox": {
        "allowUnsandboxedCommands": true, "excludedCommands": ["make *"],
        "filesystem": {"allowWrite": ["~", "~/.zshrc", "~/.cargo/bin/", ".git/hooks", "~/cache-*"], "allowRead": ["~/.ssh"], "denyWrites": ["a"], "denyRead": [7]},
        "network": {"allowedDomains": ["*", "*.com", "https://a.example/"], "allowUnixSockets": ["/run/podman/podman.sock"], "httpProxyPort": 8080},
    },}"#,
    );
    assert_eq!(config, json!({"version": 1}));
    names_all(
        &remarks,
        &[
            "line 2, sandbox.allowUnsandboxedCommands: dangerous",
            "`make *`",
            "to ~ runs",
            "~/.zshrc",
            "~/.cargo/bin",
            ".git/hooks",
            "~/cache-*",
            "~/.ssh holds",
            "denyWrites: unknown, so nothing of it is imported; the nearest key is `denyWrite`",
            "denyRead: an entry is no usable text",
            "`*`",
            "`*.com`",
            "https://a.example/",
            "podman.sock gives",
            "httpProxyPort: no equivalent",
            "enabled is not true",
        ],
    );
}

#[test]
fn a_relative_path_starts_from_where_its_kind_of_file_has_it() {
    let rules = json!({"filesystem": {"denyRead": ["notes"], "allowWrite": [], "denyWrite": []}});
    assert_eq!(import(".srt-settings.json", &rules).0["deny"], json!(["notes"]));
    assert_eq!(
        import(".claude/settings.json", json!({"sandbox": rules})).0["deny"],
        json!(["~/.claude/notes"])
    );
}

#[test]
fn no_denial_is_lost_to_a_repeated_key_or_to_the_way_a_file_was_saved() {
    let text = "\u{feff}{\"filesystem\": {\"denyRead\": [\"a\"], // one\r\n\"denyRead\": [\"é [bc]\",]}, \"network\": {\"deniedDomains\": [\"*\"]}}";
    assert_eq!(
        import("srt.json", text).0,
        json!({"version": 1, "deny": ["a", "é ?"], "net": "none"})
    );
}

#[test]
fn a_file_that_cannot_be_imported_prints_no_config() {
    let scratch = Scratch::new();
    for (text, complaint) in [
        ("{\n\"sandbox\": }", "line 2"),
        ("[]", "no JSON object"),
        ("{\"name\": 1}", "none of the keys"),
        (&" ".repeat(2 << 20), "1 MiB"),
    ] {
        scratch.write("project/in.json", text);
        scratch
            .blackwall(&["import", "in.json"])
            .assert()
            .code(2)
            .stdout("")
            .stderr(contains(complaint));
    }
}
