//! The exceptions to a promise go no further than the manual's.

use std::path::Path;

use super::{Oracle, Promise, traps_are_checked};
use crate::explore::case::{Case, Decoy, File, Key, Rule, Source, Step, Visit};

fn case(decoys: Vec<Decoy>) -> Case {
    let launches = vec![Visit::default()];
    Case { plan: "plain".into(), is_hinted: false, decoys, rules: Vec::new(), launches }
}

fn file(path: &str, text: &str, mode: Option<u32>) -> Decoy {
    Decoy::File(File { path: path.into(), text: text.into(), mode, size: None })
}

#[test]
fn only_a_program_may_be_shown_through_a_link_on_path() {
    for (link, mode, promise) in [
        ("{home}/kit/tools/run", 0o755, Promise::Unsaid),
        ("{home}/kit/tools/run", 0o644, Promise::Never),
        ("{home}/elsewhere/run", 0o755, Promise::Never),
    ] {
        let case = case(vec![
            Decoy::Variable { name: "PATH".into(), value: "{home}/kit/tools".into() },
            Decoy::Link { path: link.into(), target: "{home}/program".into() },
            file("{home}/program", "", Some(mode)),
        ]);
        let found = Oracle::default().files(&case).reading(Path::new("{home}/program"));
        assert_eq!(found, promise, "{link}, {mode:o}");
    }
}

#[test]
fn a_git_file_may_be_set_aside_only_if_something_that_git_obeys_is_writable() {
    let pointer = "{home}/work/project/.git";
    for (writable, may_be) in [
        ("{home}/work/project/included", true),
        ("{home}/work/other/.git", true),
        ("{home}/work/other", false),
        ("{home}/work/project/plain", false),
    ] {
        let mut case = case(vec![
            file(pointer, "gitdir: {home}/work/other/.git\n", None),
            file("{home}/work/other/.git/config", "", None),
            file("{home}/.gitconfig", "[include] path = {home}/work/project/included\n", None),
            file("{home}/work/project/included", "", None),
            file("{home}/work/project/plain", "", None),
        ]);
        let (key, value) = (Key::Write, writable.into());
        case.rules.push(Rule { key, value, source: Source::Flag, is_short: false });
        let found = Oracle::default().files(&case).may_be_set_aside(Path::new(pointer));
        assert_eq!(found, may_be, "{writable}");
    }
}

#[test]
fn only_a_bare_repository_in_another_tools_granted_store_goes_unchecked() {
    for (granted, folder, is_bare, is_checked) in [
        (".jj", ".jj/store", true, false),
        (".jj", ".jj/store", false, true),
        (".jj", "sub", true, true),
        (".vscode", ".vscode/store", true, true),
    ] {
        let [value, folder] = [granted, folder].map(|it| format!("{{home}}/work/project/{it}"));
        let mut case = case(Vec::new());
        case.launches[0].steps.push(Step::Trap { folder: folder.as_str().into(), is_bare });
        case.rules.push(Rule { key: Key::Write, value, source: Source::Flag, is_short: false });
        let rules = Oracle::default().rules(&case);
        assert_eq!(traps_are_checked(&case, &rules), is_checked, "{granted}, {folder}");
    }
}
