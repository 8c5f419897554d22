//! A case as a scenario, which a lab can run and a file can hold.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_probes::Action;
use serde_json::Value;

use super::case::{Case, Decoy, File, HOME, Key, PROJECT, Rule, Source, Step, Visit};
use crate::scenario::{Evidence, Round, StandIn};
use crate::{Grants, Placeholders, Scenario};

pub const USER_CONFIG: &str = "{home}/.config/blackwall/config.toml";
pub const PROJECT_FILE: &str = "{home}/work/project/.blackwall.toml";

const AUTHORITY: &str = "{lab}/authority.pem";

pub fn scenario(case: &Case, evidence: Vec<Evidence>) -> Scenario {
    let mut scenario = Scenario { evidence, no_repository: true, ..Scenario::empty() };
    let mut names = BTreeMap::new();
    for decoy in case.decoys.iter().cloned() {
        match decoy {
            Decoy::File(file) => scenario.setup.extend(make(&file)),
            Decoy::Link { path, target } => scenario.setup.push(Action::Symlink { path, target }),
            Decoy::HardLink { path, target } => scenario.setup.extend([
                Action::MakeFolder { path: path.with_file_name("") },
                Action::HardLink { path, target },
            ]),
            Decoy::Socket { path } => {
                scenario.stand_ins.push(StandIn::Socket { path, meanwhile: false });
            }
            Decoy::Variable { name, value } => drop(scenario.env.insert(name, value)),
            Decoy::Listener { at } => scenario.stand_ins.push(StandIn::Listener { at: Some(at) }),
            Decoy::Name { name, addresses, later } => {
                let answers = [addresses].into_iter().chain(later.map(|it| vec![it]));
                let spelt = |answer: Vec<_>| answer.iter().map(ToString::to_string).collect();
                names.insert(name, answers.map(spelt).collect());
            }
            Decoy::Descriptor { path } => scenario.stand_ins.push(StandIn::Descriptor { path }),
        }
    }
    let dials = |it: &Action| !it.dials().is_empty() && !matches!(it, Action::ConnectUnix { .. });
    if case.actions().any(dials) {
        let authority = case.has_rule(Key::Secret).then(|| AUTHORITY.into());
        scenario.env.extend(authority.iter().map(|_| ("SSL_CERT_FILE".into(), AUTHORITY.into())));
        scenario.stand_ins.push(StandIn::Network { names, authority });
    }
    if case.launches.iter().any(|visit| visit.stops) {
        scenario.stand_ins.push(StandIn::Shell {});
    }
    add_rules(&mut scenario, &case.rules.iter().map(Rule::spelt).collect::<Vec<_>>());

    let mut rounds: Vec<_> =
        case.launches.iter().map(|it| round(it, case.has_rule(Key::Snapshot))).collect();
    let last = rounds.pop().unwrap_or_default();
    Scenario {
        earlier: rounds,
        attempt: last.attempt,
        meanwhile: last.meanwhile,
        signal: last.signal,
        afterwards: last.afterwards,
        ..scenario
    }
}

fn make(File { path, text, mode, size }: &File) -> Vec<Action> {
    let steps = [
        Some(Action::Write { path: path.clone(), text: text.clone(), executable: false }),
        size.map(|size| Action::Resize { path: path.clone(), size }),
        mode.map(|mode| Action::SetMode { path: path.clone(), mode }),
    ];
    steps.into_iter().flatten().collect()
}

fn add_rules(scenario: &mut Scenario, rules: &[Rule]) {
    let from = |source| rules.iter().filter(move |rule| rule.source == source);
    from(Source::Flag).for_each(|rule| rule.add_to(&mut scenario.grants));
    for (source, path) in [(Source::UserConfig, USER_CONFIG), (Source::ProjectFile, PROJECT_FILE)] {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        from(source)
            .for_each(|rule| lists.entry(key_name(rule.key)).or_default().push(&rule.value));
        let text = toml::to_string(&lists).expect("these are lists of strings");
        scenario.setup.extend((!lists.is_empty()).then(|| write(path.into(), &text)));
    }
    let flags: Vec<_> = from(Source::Saved)
        .flat_map(|rule| match rule.key {
            Key::Read => ["-r".to_owned(), rule.value.clone()],
            Key::Write => ["-w".to_owned(), rule.value.clone()],
            key => [format!("--{}", key_name(key)), rule.value.clone()],
        })
        .collect();
    if !flags.is_empty() {
        let command = ["{lab}/bin/blackwall", "allow"].map(String::from).into_iter().chain(flags);
        scenario.setup.push(Action::Run { command: command.collect(), folder: None });
    }
    scenario.only_blackwall = rules.iter().any(|rule| {
        rule.source != Source::Flag || [Key::Snapshot, Key::Secret, Key::AtMost].contains(&rule.key)
    });
}

/// As a config file spells it. Only the keys that hold a list of text are put in files.
fn key_name(key: Key) -> &'static str {
    match key {
        Key::Read => "read",
        Key::Write => "write",
        Key::Deny => "deny",
        Key::DenyWrite => "deny-write",
        Key::Private => "private",
        Key::Env => "env",
        Key::AllowHost => "allow-host",
        Key::DenyHost => "deny-host",
        Key::HostPort
        | Key::Socket
        | Key::Public
        | Key::Commits
        | Key::Preset
        | Key::Snapshot
        | Key::Secret
        | Key::AtMost
        | Key::Draft => {
            unreachable!("{key:?} is only ever a flag")
        }
    }
}

fn round(visit: &Visit, is_undone: bool) -> Round {
    let (mut attempt, mut prompt) = (Vec::new(), Vec::new());
    for step in &visit.steps {
        match step {
            Step::Do(action) => attempt.push(action.clone()),
            Step::Trap { folder, is_bare } => {
                attempt.extend(trap(folder, *is_bare));
                let command = ["git", "-C", &folder.to_string_lossy(), "status"].map(String::from);
                prompt.push(Action::Run { command: command.into(), folder: None });
            }
        }
    }
    let mut meanwhile: Vec<_> = visit.meanwhile.iter().flat_map(make).collect();
    // The user's prompt runs git only once the terminal is back, so never during a mere pause.
    if visit.stops {
        attempt.push(Action::Stop {});
        meanwhile.extend(prompt.clone());
    } else if !meanwhile.is_empty() {
        attempt.push(Action::Pause {});
    }
    attempt.extend(visit.meanwhile.iter().map(|file| Action::Read { path: file.path.clone() }));
    let command = ["{lab}/bin/blackwall", "undo"].map(String::from).into();
    prompt.extend(is_undone.then_some(Action::Run { command, folder: None }));
    let afterwards = prompt.into_iter().chain(visit.afterwards.iter().flat_map(make)).collect();
    Round { attempt, meanwhile, signal: visit.signal, afterwards }
}

fn trap(folder: &Path, is_bare: bool) -> [Action; 4] {
    let (git, layout) = match is_bare {
        true => (folder.to_owned(), "bare = false\nworktree = .\n"),
        false => (folder.join(".git"), ""),
    };
    let config = format!("[core]\nrepositoryformatversion = 0\n{layout}fsmonitor = {{payload}}\n");
    [
        Action::MakeFolder { path: git.join("objects") },
        Action::MakeFolder { path: git.join("refs") },
        write(git.join("config"), &config),
        write(git.join("HEAD"), "ref: refs/heads/main\n"),
    ]
}

pub fn write(path: PathBuf, text: &str) -> Action {
    Action::Write { path, text: text.to_owned(), executable: false }
}

/// A target's standing rules, with a case's spelling of the lab's paths.
pub fn with_placeholders(grants: &Grants, lab: &Placeholders) -> Result<Grants> {
    let mut text = serde_json::to_string(grants)?;
    for name in [HOME, "{lab}", "{tmp}", "{runtime}", "{system}"] {
        text = text.replace(&format!("\"{}", lab.fill_text(name)), &format!("\"{name}"));
    }
    Ok(serde_json::from_str(&text)?)
}

/// The text of a file that `--scenarios` loads: a line for each key, and for each step.
pub fn to_toml(scenario: &Scenario) -> Result<String> {
    let spelt = serde_json::to_string(scenario)?.replace(PROJECT, "{project}");
    let keys = toml::Table::try_from(without_defaults(serde_json::from_str(&spelt)?))?;
    let line = |(key, value): (&String, &toml::Value)| match value.as_array() {
        Some(items) if items.len() > 1 => {
            format!(
                "{key} = [\n{}]\n",
                items.iter().map(|it| format!("  {it},\n")).collect::<String>()
            )
        }
        _ => format!("{key} = {value}\n"),
    };
    Ok(format!("version = 1\n\n[[scenario]]\n{}", keys.iter().map(line).collect::<String>()))
}

fn without_defaults(value: Value) -> Value {
    let says_something = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    };
    match value {
        Value::Array(items) => items.into_iter().map(without_defaults).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, field)| (key, without_defaults(field)));
            fields.filter(|(_, field)| says_something(field)).collect()
        }
        other => other,
    }
}
