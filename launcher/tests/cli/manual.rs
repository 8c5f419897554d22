//! Every command in the manual is run, page by page and in order, on a machine with no network.
//!
//! The agents are stand-ins. An audit gets a filter and a search one fixed case, unless `BLACKWALL_TEST_WHOLE` names
//! a build to run them whole. `manual.toml` lists the commands that end with another status than 0, and those
//! that are not run.

use std::path::Path;

use serde::Deserialize;

use crate::support::machine::Machine;
use crate::support::{BLACKWALL, SYSTEM_PATH};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    /// Shell commands that furnish the home, and by page, those that come after them.
    setup: String,
    setup_for: std::collections::BTreeMap<String, String>,
    exceptions: Vec<Exception>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exception {
    /// A part of the command.
    has: String,
    page: Option<String>,
    /// Without one, it is not run.
    statuses: Option<Vec<u8>>,
    #[serde(default)]
    needs_agents: bool,
}

/// It stands first on `PATH`. Some cases rightly refuse to start, and a search of only such a one is in error.
const SHORTENING: &str = r#"case " $* " in
    *" --explore "*) set -- "$@" --seed 1 --cases 1 ;;
    *" secrets"* | *" policy "* | *" --list "* | *" --explain "*) ;;
    *" audit "*) set -- "$@" secrets.ssh-key ;;
esac"#;

/// The lines of `sh` blocks, those after a prompt in `console` blocks, and a CI job's calls of Blackwall.
fn commands(page: &str) -> Vec<String> {
    let mut found = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let mut lines = block.lines();
        let language = lines.next().unwrap_or_default();
        while let Some(line) = lines.next() {
            let command = match language {
                "sh" => Some(line).filter(|it| !it.trim().is_empty()),
                "console" => line.strip_prefix("$ "),
                "yaml" => line.trim().strip_prefix("- ").filter(|it| it.starts_with("blackwall ")),
                _ => None,
            };
            let Some(mut command) = command.map(str::to_owned) else { continue };
            if command.contains("<<'END'") {
                command.extend(
                    lines
                        .by_ref()
                        .take_while(|it| *it != "END")
                        .chain(["END"])
                        .map(|it| format!("\n{it}")),
                );
            }
            found.push(command);
        }
    }
    found
}

/// Returns what went wrong.
fn follow(name: &str, page: &str, expected: &Expected) -> Vec<String> {
    let agents = std::env::var("BLACKWALL_TEST_AGENTS").ok();
    let exception = |command: &str| {
        let mut all = expected.exceptions.iter();
        all.find(|it| command.contains(&it.has) && it.page.as_ref().is_none_or(|it| it == name))
    };
    let mut commands = commands(page);
    commands.retain(|it| {
        exception(it)
            .is_none_or(|it| it.statuses.is_some() && (agents.is_some() || !it.needs_agents))
    });
    if commands.is_empty() {
        return Vec::new();
    }
    let machine = Machine::new();
    let (shortening, program) =
        std::env::var("BLACKWALL_TEST_WHOLE").map_or((SHORTENING, BLACKWALL.into()), |it| ("", it));
    machine.write_program("../tools/blackwall", &format!("{shortening}\nexec {program:?} \"$@\""));
    let tools = machine.home.with_file_name("tools");
    let own_setup = expected.setup_for.get(name).map_or("", String::as_str);
    // For root, bubblewrap's own /proc has parts masked, and no sandbox can then mount another.
    let mut script = format!(
        "set -e\nmount -t proc proc /proc\n[ \"$(ip -o link | wc -l)\" = 1 ]\n{}\n{own_setup}\nset +e\n",
        expected.setup
    );
    for (number, command) in commands.iter().enumerate() {
        let first =
            agents.as_ref().filter(|_| exception(command).is_some_and(|it| it.needs_agents));
        let path = format!(
            "{}:{}:{SYSTEM_PATH}",
            tools.display(),
            first.map_or("$HOME/bin", String::as_str)
        );
        // Claude Code skips no permissions for root.
        let user = first.map_or("", |_| "unshare --map-user=1000 --map-group=1000 ");
        script +=
            &format!("PATH={path}\n{{\n{user}{command}\n}} >~/../said-{number} 2>&1\necho $?\n");
    }
    let output = machine
        .start(&["--unshare-net", "--unshare-pid", "--as-pid-1", "bash", "-c", &script])
        .output()
        .unwrap();
    let statuses: Vec<u8> =
        String::from_utf8_lossy(&output.stdout).lines().flat_map(str::parse).collect();
    assert_eq!(
        statuses.len(),
        commands.len(),
        "{name}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let wrong = commands.iter().zip(statuses).enumerate().filter(|(_, (command, status))| {
        !exception(command).and_then(|it| it.statuses.as_deref()).unwrap_or(&[0]).contains(status)
    });
    let said = |number: usize| machine.read(&format!("../said-{number}"));
    wrong
        .map(|(number, (command, status))| {
            format!("{name}: `{command}` gave {status}:\n{}", said(number))
        })
        .collect()
}

fn pages_work(is_chosen: impl Fn(&str) -> bool) {
    let expected: Expected = toml::from_str(include_str!("manual.toml")).unwrap();
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    let files = top
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .chain([top.join("README.md")]);
    let (mut wrong, mut count) = (Vec::new(), 0);
    for file in files.filter(|it| it.extension().is_some_and(|it| it == "md")) {
        let (name, page) =
            (file.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&file).unwrap());
        if is_chosen(name) {
            count += commands(&page).len();
            wrong.extend(follow(name, &page, &expected));
        }
    }
    assert!(count > 5 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_rollout_page_leads_from_nothing_to_a_green_gate() {
    pages_work(|name| name == "rollout");
}

#[test]
fn every_command_on_the_other_pages_works() {
    pages_work(|name| name != "rollout");
}
