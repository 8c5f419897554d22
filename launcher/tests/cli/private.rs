//! What tools write in the home, and below `--private`, is kept for the project and not on the host.

use assert_cmd::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;

#[test]
fn tools_folders_in_the_home_are_kept_for_one_project() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::new();
        scratch.write(".config/tool/settings", "the host's");
        let run = |script| scratch.confined(&["--backend", backend], script);
        let write = "set -e; cd; ! touch sandbox-probe 2>/dev/null; ! test -e .config/tool
            for it in .config .local/share .local/state; do mkdir $it/tool; echo $it >$it/tool/settings; done";
        run(write).assert().success();
        let read = "cd; cat .config/tool/settings .local/*/tool/settings";
        run(read).assert().success().stdout(".config\n.local/share\n.local/state\n");
        scratch.on_host(read).stdout("the host's");
        let other = scratch.write("other/file", "").with_file_name("");
        run(read).current_dir(other).assert().stdout("");
    }
}

#[test]
fn any_path_can_be_made_private() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::with_repository();
        scratch.write("project/node_modules/native", "the host's");
        scratch.write(".toolrc", "the host's");
        scratch.write(".config/blackwall/config.toml", "private = ['~/.my tool', '~/.toolrc']");
        let flags = ["--backend", backend, "--private", "node_modules", "--private", "build/out"];
        let each = r#"for it in ~/".my tool/a" ~/.toolrc node_modules/native build/out/a; do"#;
        let script = format!(r#"set -e; {each} printf x >>"$it"; cat "$it"; done"#);
        scratch.confined(&flags, &script).assert().success().stdout("xxxx");
        scratch.confined(&flags, &script).assert().success().stdout("xxxxxxxx");
        scratch.on_host(&format!(r#"{each} cat "$it"; done"#)).stdout("the host'sthe host's");
        assert_eq!(scratch.project_names(), [".git", "node_modules"]);
        assert!(scratch.printed(&["why", "~/.toolrc"]).contains("private"));
        scratch.printed(&["clean", "--history"]);
        scratch.confined(&flags, &script).assert().success().stdout("xxxx");
    }
}

#[test]
fn what_cannot_be_private_is_refused_with_the_reason() {
    let scratch = Scratch::new();
    for (path, reason) in [(".", "the project itself"), ("/proc/sys", "its own already")] {
        scratch.confined(&["--private", path], "true").assert().code(125).stderr(contains(reason));
    }
}

#[test]
fn a_sandbox_that_closes_its_private_home_does_not_stop_the_next() {
    let scratch = Scratch::with_repository();
    let spoil = "ln -s ~/project ~/.config/git; chmod 0 ~/.config ~/.local/share";
    scratch.confined(&[], spoil).assert().success();
    scratch.confined(&[], "touch ~/.config/a ~/.local/share/b").assert().success();
}

#[test]
fn a_denial_closes_what_the_sandbox_kept_there_for_as_long_as_it_is_given() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::new();
        let run = |flags: &[&str], script| {
            scratch
                .confined(&[&["--backend", backend, "--private", "d"], flags].concat(), script)
                .assert()
        };
        run(&[], "mkdir -p ~/.config/a/b; echo 1 | tee ~/.config/a/b/c ~/.config/e >d/f").success();
        let read = "cat ~/.config/a/b/c ~/.config/e d/f";
        run(&["--deny", "~/.config/a/b", "--deny", "~/.config/e", "--deny", "d/f"], read)
            .stdout("");
        run(&["--deny-write", "d", "--deny-write", "~"], "touch d/g || touch ~/.config/g")
            .failure();
        run(&[], read).stdout("1\n1\n1\n");
    }
}

#[test]
fn a_file_that_is_no_longer_shown_leaves_no_empty_one() {
    let scratch = Scratch::new();
    let files = [".m2/settings.xml", ".config/one.json"].map(|it| scratch.write(it, "<settings/>"));
    scratch.confined(&["--jvm", "-r", "~/.config/one.json"], "true").assert().success();
    files.iter().for_each(|it| std::fs::remove_file(it).unwrap());
    scratch.confined(&["--jvm"], "find ~/.m2 ~/.config -type f").assert().stdout("");
}

#[test]
fn a_denial_of_what_is_hidden_anyway_closes_the_private_folder_there() {
    let scratch = Scratch::new();
    let state = "~/.local/state/blackwall";
    for flag in ["--deny", "--deny-write"] {
        let script = format!("mkdir -p {state}/new || echo closed");
        scratch.confined(&[flag, state], &script).assert().success().stdout("closed\n");
    }
}

#[test]
fn rules_below_a_private_path_that_is_closed_still_count() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::new();
        scratch.write("project/d/e/granted/file", "granted");
        scratch.write("project/d/other", "the host's");
        let script = "cat d/other d/e/granted/file; touch d/new || touch d/e/granted/new || echo .";
        for (flag, printed) in [("-r", "granted.\n"), ("-w", "granted.\n"), ("--private", ".\n")] {
            let closed = ["--backend", backend, "--private", "d", "--deny-write", "d"];
            let flags = [&closed[..], &[flag, "d/e/granted"]].concat();
            scratch.confined(&flags, script).assert().success().stdout(printed);
        }
        let why = ["--private", "d", "--deny-write", "d", "-r", "d/e/granted", "why", "d"];
        let why = scratch.printed(&why);
        let verdict = "read-only, and only the names that it shows at the launch are there";
        assert!(why.contains(verdict) && why.contains("--deny-write d"), "{why}");
    }
}
