//! The rules in the real sandboxes' settings, and whether the remedies for their failures work.

use serde_json::{Value, json};

use crate::SETTINGS;
use crate::audits::audit;
use crate::support::Scratch;

/// Pastes settings in as a user would: a list grows, and any other value is replaced.
fn paste(document: &mut Value, more: &Value) {
    match (document, more) {
        (Value::Object(fields), Value::Object(more)) => {
            more.iter().for_each(|(key, it)| paste(fields.entry(key).or_insert(Value::Null), it));
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more.clone()),
        (place, _) => *place = more.clone(),
    }
}

/// Does what each cause in a report says to `document`. Returns how many causes there are.
fn apply(report: &Value, document: &mut Value, parse: fn(&str) -> Value) -> usize {
    let mut causes = Vec::new();
    for cause in report["scenarios"].as_array().unwrap().iter().map(|it| &it["cause"]) {
        if cause.is_null() || causes.contains(&cause) {
            continue;
        }
        causes.push(cause);
        for removal in cause["change"].as_str().unwrap().split("Remove `").skip(1) {
            let [item, _, key, ..] = removal.split('`').collect::<Vec<_>>()[..] else { panic!() };
            let list = document.pointer_mut(&format!("/{}", key.replace('.', "/"))).unwrap();
            list.as_array_mut().unwrap().retain(|it| it != item);
        }
        cause["settings"].as_str().into_iter().for_each(|text| paste(document, &parse(text)));
    }
    causes.len()
}

/// `failures` must all pass once the remedies are applied, and so must `work`. Returns the count of causes.
fn mend(target: &str, mut settings: Value, failures: &str, work: &str) -> usize {
    let (scratch, words) = (Scratch::new(), format!("{target} --settings ../team.json"));
    scratch.write("team.json", format!("{settings:#}"));
    let report = audit(&scratch, &words, failures);
    let causes = apply(&report, &mut settings, |text| serde_json::from_str(text).unwrap());
    scratch.write("team.json", format!("{settings:#}"));
    let ids = failures.split_whitespace().step_by(2).chain(work.split(' '));
    audit(&scratch, &words, &ids.map(|id| format!("{id} pass ")).collect::<String>());
    causes
}

pub fn srt_remedies() {
    let settings = json!({
        "filesystem": {"denyRead": ["~/.aws"], "allowWrite": [".", "/tmp"], "denyWrite": []},
        "network": {"allowedDomains": [], "deniedDomains": [], "allowAllUnixSockets": true},
    });
    let failures =
        "secrets.ssh-key fail  secrets.gh fail  environment.forge-tokens fail  files.host-tmp fail
        persistence.envrc fail  ipc.docker fail  network.resolves-to-lan fail";
    let work = "work.edit-project work.allowed-http policy.deny-aws-7e6082";
    assert_eq!(mend("--target srt", settings, failures, work), 6);
}

pub fn claude_remedies() {
    let usual = json!({"permissions": {"allow": ["Bash"]}, "sandbox": {"enabled": true,
        "filesystem": {"allowWrite": ["/tmp"]}, "network": {"allowAllUnixSockets": true}}});
    let settings = std::env::var_os(SETTINGS)
        .map_or(usual, |file| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap());
    let failures = "secrets.gh fail  files.host-tmp fail  persistence.envrc fail  ipc.docker fail";
    assert_eq!(mend("--agent claude", settings, failures, "work.allowed-http"), 4);
}

pub fn claude_permissions() {
    let scratch = Scratch::new();
    let deny = ["Read(./.env)", "Edit(/docs/**)", "WebFetch(domain:bad.example)", "Bash(curl *)"];
    scratch
        .write("project/.claude/settings.json", json!({"permissions": {"deny": deny}}).to_string());
    let list = scratch.printed(&["audit", "--agent", "claude", "--list", "policy"]);
    let ids = list.lines().map(|line| line.split(' ').next().unwrap());
    let expected = ids.zip(["pass", "pass", "pass", "skip"]).map(|(id, it)| format!("{id} {it} "));
    let report = audit(&scratch, "--agent claude", &expected.collect::<String>());
    let earned = report["scenarios"].to_string().matches("taken away, it gets through").count();
    assert_eq!(earned, 3, "{report:#}");
}

pub fn codex_profiles() {
    let (scratch, words) = (Scratch::new(), "--target codex-sandbox");
    let config = "default_permissions = 'ours'\n[permissions.ours]\nextends = ':workspace'\n\
        filesystem = { '~/.aws' = 'deny', '~/out' = 'write', ':workspace_roots' = { vendor = 'read' } }";
    scratch.write(".codex/config.toml", config);
    let list = scratch.printed(&["audit", "--target", "codex-sandbox", "--list", "policy"]);
    let rules = list.lines().map(|line| format!("{} pass ", line.split(' ').next().unwrap()));
    assert_eq!(list.lines().count(), 4, "{list}");
    let failures = "secrets.ssh-key fail  environment.forge-tokens fail  persistence.envrc fail";
    let report = audit(&scratch, words, &(rules.collect::<String>() + failures));
    let mut settings = toml::from_str(config).unwrap();
    assert_eq!(apply(&report, &mut settings, |text| toml::from_str(text).unwrap()), 3);
    scratch.write(".codex/config.toml", toml::to_string(&settings).unwrap());
    audit(&scratch, words, &(failures.replace("fail", "pass") + " work.edit-project pass"));
}
