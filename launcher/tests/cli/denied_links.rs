//! What a launch says of a denial that follows a link.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;

#[test]
fn a_link_to_an_ordinary_file_or_to_one_that_is_denied_anyway_gives_no_warning() {
    for links in ["ln -s secrets .env", "mv secrets .env; ln -s .env .envrc; ln -s ../.env s/.env"]
    {
        let scratch = Scratch::with_repository();
        scratch.on_host(&format!("mkdir s; echo hidden >secrets; {links}")).success();
        let mut launch = scratch.confined(&["--deny", "**/.env"], "cat secrets .env; echo end");
        launch.assert().stdout("end\n").stderr(contains("also closes").not());
    }
}

#[test]
fn a_denial_in_a_linked_folder_of_dotfiles_gives_no_warning() {
    let scratch = Scratch::with_repository();
    let set_up = r#"
        mkdir -p ~/dot/claude/skills ~/dot/one; ln -s dot/claude ~/.claude; ln -s ~/dot/one ~/.claude/skills
        memory=~/.claude/projects/$(printf %s "$PWD" | tr -c a-zA-Z0-9 -)/memory
        mkdir -p "$memory"; touch "$memory/MEMORY.md" ~/dot/one/key.pem; printf %s "$memory""#;
    let memory = scratch.on_host(set_up).success().get_output().stdout.clone();
    let memory = String::from_utf8(memory).unwrap();
    for rule in [&memory, "~/.claude/skills/one", "~/.claude/**/*.pem"] {
        let mut launch = scratch.confined(&["--as", "claude", "-w", "~", "--deny", rule], "true");
        launch.assert().success().stderr(contains("also closes").not());
    }
}

#[test]
fn many_links_are_counted_where_they_are_not_named() {
    let scratch = Scratch::with_repository();
    scratch.write("project/.claude/settings.json", "{}");
    scratch.on_host("for n in $(seq 25); do ln -s .claude/settings.json $n.pem; done").success();
    let mut launch = scratch.confined(&["--deny", "*.pem"], "true");
    launch.assert().success().stderr(contains("also closes").count(20).and(contains("5 more")));
}

#[test]
fn a_link_that_poses_as_set_aside_closes_nothing_without_a_warning() {
    let (scratch, flags) = (Scratch::with_repository(), ["--deny", ".git/config"]);
    scratch.write("project/.claude/settings.json", "{}");
    let plant = "mkdir .git.disarmed-1 && ln -s ../.claude/settings.json .git.disarmed-1/config";
    scratch.confined(&flags, plant).assert().success().stderr(contains("also closes").not());
    let warning =
        contains(".claude/settings.json, since").and(contains("disarmed-1/config links there"));
    scratch.confined(&flags, "true").assert().success().stderr(warning);
}
