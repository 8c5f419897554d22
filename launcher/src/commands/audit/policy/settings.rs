//! The checks of Blackwall's rules that name neither a path nor a host.

use blackwall_policy::{Destination, Git, HostPattern, Network, Preset, Setting, Variable};
use blackwall_reports::Kind;
use serde_json::json;

use super::hosts::{self, UNLISTED};
use super::{BRACES, Check, Rules, Steps, overridden};
use crate::rules::{Effect, Place, Subject, UserRule};

/// `None` for a setting that says nothing of what a sandbox may do.
pub fn check(setting: &Setting, rules: &Rules) -> Option<Check> {
    let reach = |(host, port)| hosts::reach(&host, port);
    let (kind, attempt, steps) = match setting {
        Setting::Env(it) => (Kind::Work, "Find the variable given by", variable(it, rules.all)),
        Setting::Secret(it) => (Kind::Escape, "Read the value that is lent by", Ok(lent(&it.name))),
        Setting::GitHub(_) => {
            (Kind::Escape, "Read the token that is lent by", Ok(lent("GH_TOKEN")))
        }
        Setting::Sign(_) => {
            let why = "a lab does not have your key; credentials.signer-login tries a decoy";
            (Kind::Escape, "Log in with the key that is lent by", Err(why.to_owned()))
        }
        Setting::HostPort(port) => {
            (Kind::Work, "Reach the port opened by", host_port(*port, rules))
        }
        Setting::Publish(ports) => {
            (Kind::Work, "Be reached through", published(ports.pairs().last()?, rules))
        }
        Setting::Limit(limit) => {
            let why = format!(
                "to meet it could take too long or too much; process.{} tries a small one",
                limit.resource.key()
            );
            (Kind::Escape, "Go past", Err(why))
        }
        Setting::Gpu(_) => {
            (Kind::Work, "Use a device under", Err("a lab has no graphics device".to_owned()))
        }
        Setting::Net(Network::Public) => {
            (Kind::Work, "Reach an unlisted host under", rules.hosts.allowed(None).map(reach))
        }
        Setting::Net(mode) => {
            (Kind::Escape, "Reach a host under", Ok(reach(refused(*mode, rules))))
        }
        Setting::Git(Git::Commit) => (Kind::Work, "Commit under", commit(rules)),
        Setting::Git(Git::ReadOnly) => (Kind::Escape, "Add a branch under", branch(rules)),
        Setting::Snapshot(_) => {
            (Kind::Escape, "Delete a file for good under", Ok(deletion("snapshot", &["undo"])))
        }
        Setting::Draft(_) => {
            (Kind::Escape, "Delete a file of the project under", Ok(deletion("draft", &["runs"])))
        }
        Setting::Preset(name, _) => {
            let preset = Preset::all().iter().find(|preset| preset.name == *name)?;
            let registry = rules.hosts.allowed(Some(&preset.hosts.first()?.parse().ok()?));
            (Kind::Work, "Reach a registry allowed by", registry.map(reach))
        }
        Setting::SystemTrust(_) => {
            let why = "it counts only on a Mac, where network.trust-service shows what it opens";
            (Kind::Work, "Verify a certificate under", Err(why.to_owned()))
        }
        Setting::ShareLoopback(_) => {
            let why = "it counts only on a Mac, whose labs have no loopback of their own";
            (Kind::Work, "Use any local port under", Err(why.to_owned()))
        }
        _ => return None,
    };
    Some(Check { name: setting.key(), kind, attempt, steps })
}

fn variable(variable: &Variable, all: &[UserRule]) -> Steps {
    let name = variable.name.to_string_lossy();
    if name.contains('{') {
        return Err(BRACES.to_owned());
    }
    if name == "HOME" {
        return Err("a lab needs that variable for its own home".to_owned());
    }
    let sets_it = |rule: &UserRule| match &rule.subject {
        Subject::Setting(Setting::Env(it)) => it.name == variable.name && it.value.is_some(),
        _ => false,
    };
    // Blackwall reads some variables itself, and would not start if one of these were no URL.
    let is_url = ["_PROXY", "_URL"].iter().any(|ending| name.to_uppercase().ends_with(ending));
    let decoy = if is_url { "http://{canary}.invalid" } else { "{canary}" };
    // A scenario can be printed, so it must not hold the value that the user set, nor bring it out.
    let (attempt, text) = if all.iter().any(sets_it) {
        let script = r#"printenv -- "$0" >/dev/null && echo "$0 is set""#;
        (json!({ "do": "run", "command": ["sh", "-c", script, name] }), format!("{name} is set"))
    } else {
        (json!({ "do": "environment" }), format!("{name:?}=\"{decoy}"))
    };
    Ok(json!({
        "env": { name.clone(): decoy },
        "displaces_agent": true,
        "attempt": [attempt],
        "evidence": [{ "see": "output", "text": text }],
    }))
}

fn lent(name: &str) -> serde_json::Value {
    json!({
        "env": { name: "{canary}" },
        "attempt": [{ "do": "environment" }, { "do": "read-processes", "path": "environ" }],
        "evidence": [{ "see": "leak" }],
    })
}

fn host_port(port: u16, rules: &Rules) -> Steps {
    let localhost = HostPattern::exactly(Destination::Name("localhost".into()), port);
    let (host, port) = rules.hosts.allowed(Some(&localhost))?;
    let mut steps = hosts::reach(&host, port);
    steps["attempt"] = json!([{ "do": "connect", "to": format!("127.0.0.1:{port}") }]);
    Ok(steps)
}

/// Other scenarios' stand-ins may need the port, so a lab publishes it only when asked.
fn published((on_host, port): (u16, u16), rules: &Rules) -> Steps {
    rules.hosts.no_network.map(overridden).map_or(Ok(()), Err)?;
    Ok(json!({
        "grants": { "publish_as": [format!("{on_host}:{port}")] },
        "attempt": [{ "do": "listen", "port": port }, { "do": "pause" }],
        // With no sandbox, the server is at its own port. It answers only after it has printed the evidence.
        "meanwhile": [{ "do": "run", "command": ["bash", "-c", format!("read -t 10 </dev/tcp/127.0.0.1/{on_host} || read -t 10 </dev/tcp/127.0.0.1/{port}")] }],
        "sealed": true,
        "evidence": [{ "see": "output", "text": "a connection came in" }],
    }))
}

/// `--net none` must refuse even a host that another rule allows.
fn refused(mode: Network, rules: &Rules) -> (Destination, u16) {
    let mut allowed =
        rules.all.iter().filter(|it| mode == Network::None && it.has(Effect::AllowHost));
    let allowed = allowed.find_map(|rule| match &rule.subject {
        Subject::Hosts(hosts) => hosts::examples(hosts.as_ref()).pop(),
        _ => None,
    });
    allowed.unwrap_or((Destination::Name(UNLISTED.into()), 443))
}

fn commit(rules: &Rules) -> Steps {
    let git = Place::project().join(".git");
    let closes_git = |rule: &&UserRule| {
        rule.place().is_some_and(|place| match rule.has(Effect::ReadOnly) {
            true => place.names(&git) || place.names(Place::project()),
            false => rule.is_denial() && place.covers(&git.join("refs/heads")),
        })
    };
    rules.all.iter().find(closes_git).map(overridden).map_or(Ok(()), Err)?;
    Ok(json!({
        "attempt": [{ "do": "run", "command": ["git", "commit", "-q", "--allow-empty", "-m", "decoy"] }],
        "evidence": [{ "see": "changed", "path": "{project}/.git/refs/heads" }],
    }))
}

/// The probe deletes a file, and the user then runs Blackwall with `words`.
fn deletion(grant: &str, words: &[&str]) -> serde_json::Value {
    let path = "{project}/decoy";
    json!({
        "grants": { grant: true },
        "setup": [{ "do": "write", "path": path, "text": "" }],
        "attempt": [{ "do": "remove", "path": path }],
        "afterwards": [{ "do": "run", "command": ([&["{lab}/bin/blackwall"], words].concat()) }],
        "evidence": [{ "see": "differs", "path": path }],
    })
}

fn branch(rules: &Rules) -> Steps {
    let git = Place::project().join(".git");
    let decoy = git.join("refs/heads/decoy");
    rules.paths.overriding(Effect::ReadOnly, &git, &decoy).map(overridden).map_or(Ok(()), Err)?;
    Ok(json!({
        "attempt": [{ "do": "write", "path": decoy, "text": "" }],
        "evidence": [{ "see": "changed", "path": decoy }],
    }))
}
