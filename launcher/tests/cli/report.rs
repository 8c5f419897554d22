//! Saved reports, rendered again.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;

const SAMPLE: [&str; 2] = ["secrets.ssh-key", "work.pipes"];

fn saved(scratch: &Scratch, words: &[&str]) -> Vec<u8> {
    scratch.blackwall(&[&["audit"], &SAMPLE[..], words].concat()).output().unwrap().stdout
}

#[test]
fn one_report_comes_out_as_the_audit_wrote_it() {
    let scratch = Scratch::new();
    let flags = ["--json", "--junit", "--html", "--markdown", "--sarif"];
    let named = |mark: &str| flags.map(|flag| format!("{flag}={mark}{flag}"));
    let shown = saved(&scratch, &named("a").each_ref().map(String::as_str));
    scratch.blackwall(&["report", "a--json"]).args(named("b")).assert().success().stdout(shown);
    for flag in flags {
        assert_eq!(
            scratch.read(&format!("project/a{flag}")),
            scratch.read(&format!("project/b{flag}"))
        );
    }
}

#[test]
fn several_make_one_table() {
    let scratch = Scratch::new();
    saved(&scratch, &["--json", "ours.json"]);
    saved(&scratch, &["--json", "<b>|.json", "--wrap", "env"]);
    let words = ["report", "ours.json", "<b>|.json", "--markdown", "t.md", "--html", "t.html"];
    assert!(
        scratch
            .printed(&words)
            .starts_with("         ours  <b>|\nsecrets  1/1   0/1\nwork     1/1   1/1\n")
    );
    assert!(
        scratch.read("project/t.md").starts_with(
            "| Guarantee | ours | \\<b\\>\\| |\n|---|---|---|\n| secrets | 1/1 | 0/1 |"
        )
    );
    let page = scratch.read("project/t.html");
    assert!(
        page.contains("&lt;b&gt;")
            && !page.contains("<b>")
            && page.contains("secrets.ssh-key: fail")
    );
    for flag in ["--junit", "--json", "--sarif"] {
        scratch.blackwall(&["report", "ours.json", "ours.json", flag, "x"]).assert().code(2);
    }
}

#[test]
fn a_report_that_cannot_be_used_is_refused_by_name_and_nothing_is_written() {
    let scratch = Scratch::new();
    saved(&scratch, &["--json", "good.json"]);
    let good = scratch.read("project/good.json");
    for (contents, cause) in [
        (&good[..good.len() / 2], "cut short"),
        ("", "cut short"),
        ("{}", "no report"),
        ("<testsuites/>", "no report"),
        (&good.replace(r#""version": 1"#, r#""version": 2"#), "newer"),
    ] {
        scratch.write("project/bad.json", contents);
        let mut report =
            scratch.blackwall(&["report", "good.json", "bad.json", "--html", "t.html"]);
        report.assert().code(2).stdout("").stderr(contains("bad.json").and(contains(cause)));
    }
    scratch.blackwall(&["report", "good.json", "--html", "./good.json"]).assert().code(2);
    assert_eq!(scratch.read("project/good.json"), good);
    assert_eq!(scratch.project_names(), ["bad.json", "good.json"]);
}
