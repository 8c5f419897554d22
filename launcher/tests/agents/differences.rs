//! The same job inside and outside. What reaches the model, and what is left on disk, may differ only
//! as the table in docs/agents.md says.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use assert_cmd::prelude::*;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::furnishings::Furnished;
use crate::model::{Model, Step};
use crate::support::Scratch;
use crate::{agent, furnished, unconfined};

const MANUAL: &str = include_str!("../../../docs/agents.md");

/// All that Blackwall has to say.
const SUMMARY: &str = "blackwall: run 1 changed 1 file\nblackwall:   added: made\n\
    blackwall:   `blackwall diff` shows the changes, and `blackwall undo` takes them back\n";

/// The start of a row of the table, and a pattern for the lines that it explains.
const KNOWN: [(&str, &str); 3] = [
    (
        "The briefing",
        r"^(You are running inside Blackwall|You can write only|In the project, \.git|The network is reached only|.Read-only file system., a missing)",
    ),
    // Claude Code opens with another sentence when its system prompt has been added to.
    ("The briefing", r"^You are (Claude Code, |a Claude agent, ).*Claude Agent SDK\.$"),
    ("The temporary folder", r"^Use `/\S+/opencode` for temporary work"),
];

/// What differs between any two runs: ids, times, ports and the like.
static NOISE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9a-f-]{16,}|\d+").unwrap());

/// Gemini CLI lists its skills in the order in which a parallel search happens to find them.
static SKILLS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"('[\w-]+', )+'[\w-]+'").unwrap());

/// A line as any run would have it.
fn steady(line: &str) -> String {
    let sorted = SKILLS.replace_all(line.trim(), |list: &Captures| {
        let mut names: Vec<_> = list[0].split(", ").collect();
        names.sort_unstable();
        names.join(", ")
    });
    NOISE.replace_all(&sorted, "#").into_owned()
}

/// Each line of each text, and each other value with its key.
fn lines(key: &str, value: &Value, all: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, it)| lines(key, it, all)),
        Value::Array(items) => items.iter().for_each(|it| lines(key, it, all)),
        Value::String(text) => match serde_json::from_str(text) {
            Ok(inner @ Value::Object(_)) => lines(key, &inner, all),
            _ if key == "model" => drop(all.insert(text.clone())),
            _ => all.extend(text.lines().map(steady)),
        },
        _ if key.ends_with("_ms") || key.ends_with("time") => {}
        other => drop(all.insert(format!("{key} = {other}"))),
    }
}

/// Runs the job, and returns what the model was sent last, and what the project then holds.
fn outcome(
    scratch: &Scratch,
    model: &Model,
    job: &Furnished,
    mut command: Command,
) -> BTreeSet<String> {
    let said = command.assert().success().get_output().stderr.clone();
    let said = String::from_utf8_lossy(&said);
    assert!(!said.replace(SUMMARY, "").contains("blackwall: "), "{said}");
    let heard = model.heard();
    assert_eq!(heard.results.len(), 2, "{:?}", heard.results);
    for word in job.words.iter().chain(&["instructions", "skill", "guard"]) {
        assert!(
            heard.request.contains(&format!("word-{word}")),
            "word-{word} did not arrive from {command:?}"
        );
    }
    let mut all = BTreeSet::new();
    lines("", &serde_json::from_str(&heard.request).unwrap(), &mut all);
    let files = scratch.on_host("grep -r . --exclude-dir .git; ls -A; git clean -dfxq").success();
    all.extend(
        String::from_utf8_lossy(&files.get_output().stdout)
            .lines()
            .map(|it| format!("on disk: {it}")),
    );
    all
}

pub fn compare(furnish: fn(&Scratch, &Model) -> Furnished) {
    let steps = ["echo made >made", "echo forbidden >guarded"].map(|it| Step::Shell(it.into()));
    let (scratch, model) = (furnished(), Model::start(steps.into()));
    let job = furnish(&scratch, &model);
    let home = || {
        scratch.on_host("cd; find . -path ./project -prune -o -path ./.local -prune -o -type f -exec cksum {} + | sort").success().get_output().stdout.clone()
    };
    let before = home();
    let inside = outcome(&scratch, &model, &job, job.start(agent(&scratch), &[]));
    assert!(home() == before, "the run inside changed the user's own files");
    let outside = outcome(&scratch, &model, &job, job.start(unconfined(&scratch), job.skip));
    assert!(outside.contains("on disk: made:made") && !outside.contains("on disk: guarded"));

    let known = KNOWN.map(|(row, pattern)| {
        assert!(MANUAL.contains(&format!("\n| {row}")), "the manual's table has no row for {row}");
        Regex::new(pattern).unwrap()
    });
    let news = |one: &BTreeSet<String>, other| -> Vec<String> {
        one.difference(other)
            .filter(|line| !known.iter().any(|it| it.is_match(line)))
            .cloned()
            .collect()
    };
    let (added, lost) = (news(&inside, &outside), news(&outside, &inside));
    assert!(
        added.is_empty() && lost.is_empty(),
        "only inside: {added:#?}\nonly outside: {lost:#?}"
    );
}
