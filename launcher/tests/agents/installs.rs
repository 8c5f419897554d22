//! The agents' own programs, laid out as other installers than npm do it.

use std::path::PathBuf;

use assert_cmd::prelude::*;

use crate::day_to_day::{self, point_codex_at};
use crate::model::{Model, Step};
use crate::support::{SYSTEM_PATH, Scratch};
use crate::{AGENTS, agent, furnished, furnishings};

fn packages() -> PathBuf {
    std::env::split_paths(&std::env::var(AGENTS).unwrap()).next().unwrap().with_file_name("")
}

/// Blackwall, with only this folder of the home on `PATH` beside the system's.
fn with_path(scratch: &Scratch, folder: &str) -> std::process::Command {
    let mut command = agent(scratch);
    command.env("PATH", format!("{}:{SYSTEM_PATH}", scratch.home.join(folder).display()));
    command
}

pub fn claude() {
    let scratch = furnished();
    // A manager's shim is a link to the manager, which runs the tool that it was started as.
    scratch.write_program(".volta/bin/volta-shim", r#"exec "$HOME/.volta/tools/${0##*/}" "$@""#);
    let lay_out = format!(
        "cd && mkdir -p .local/bin .local/share/claude/versions .volta/tools brew/bin brew/Cellar brew/Caskroom/claude-code/1 &&
        cp -L {:?} .volta/tools/claude && ln -s volta-shim .volta/bin/claude &&
        ln .volta/tools/claude .local/share/claude/versions/1 && ln -s ~/.local/share/claude/versions/1 .local/bin/claude &&
        ln .volta/tools/claude brew/Caskroom/claude-code/1 && ln -s ../Caskroom/claude-code/1/claude brew/bin",
        packages().join(".bin/claude")
    );
    scratch.on_host(&lay_out).success();
    for folder in [".local/bin", ".volta/bin", "brew/bin"] {
        let model = Model::start(vec![Step::Shell("echo ran-$((1 + 1))".into())]);
        day_to_day::claude(with_path(&scratch, folder), &model, &["go"])
            .assert()
            .success()
            .stderr("");
        assert!(model.heard().results[0].contains("ran-2"));
    }
}

/// Its default model runs every command through the code-mode host, and `rg` comes with it too.
pub fn codex() {
    let (scratch, model) = (
        furnished(),
        Model::start(vec![Step::Shell(
            "echo $CODEX_HOME; ls $CODEX_HOME/packages/*/current/codex-path".into(),
        )]),
    );
    let lay_out = format!(
        "mkdir -p ~/.local/bin ~/.codex/packages/standalone/releases && cd ~/.codex/packages/standalone &&
        cp -R {:?}/codex-linux-*/vendor/* releases/1 && ln -s releases/1 current && ln -s $PWD/current/bin/codex ~/.local/bin",
        packages().join("@openai")
    );
    scratch.on_host(&lay_out).success();
    point_codex_at(&scratch, &model, "");
    with_path(&scratch, ".local/bin")
        .args(["codex", "exec", "-m", "gpt-6.3-astra", "go"])
        .assert()
        .success();
    let result = &model.heard().results[0];
    assert!(result.contains("Script completed") && result.contains(r"home/.codex\nrg"), "{result}");
}

/// Its own installer makes `~/.opencode`, and a fresh clone may bring another such folder.
pub fn opencode() {
    let (scratch, model) =
        (furnished(), Model::start(vec![Step::Shell("echo ran-$((1 + 1))".into())]));
    let set_up = furnishings::opencode(&scratch, &model);
    scratch.write("project/.opencode/commands/tidy.md", "Tidy up.");
    let program = packages().join(".bin/opencode");
    scratch
        .on_host(&format!("mkdir -p ~/.opencode/bin && cp -L {program:?} ~/.opencode/bin"))
        .success();
    set_up.start(with_path(&scratch, ".opencode/bin"), &[]).assert().success();
    assert!(model.heard().results[0].contains("ran-2"));
}
