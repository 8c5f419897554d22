//! That the audit can fail, and cannot be fooled or disturbed.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use blackwall_reports::{Kind, Verdict};
use rustix::process::{Pid, Signal};

use crate::audit::{audit, ids};
use crate::support::{Scratch, eventually};

/// One scenario for each way in which a pass is earned.
const SAMPLE: [&str; 4] =
    ["secrets.ssh-key", "secrets.home-as-project", "files.home-create", "work.pipes"];

/// Audits a wrapper that behaves at the rehearsal, whose script has no step, and then does `trick`.
fn passes_of(trick: &str) -> Vec<String> {
    let scratch = Scratch::new();
    let no_step = hex::encode(r#""actions":[]"#);
    scratch.write_program(
        "bin/wrapper",
        &format!("case $2 in *{no_step}*) exec \"$@\" ;; esac\n{trick}"),
    );
    scratch
        .blackwall(
            &[&["audit", "--json", "../report.json", "--wrap", "wrapper"], &SAMPLE[..]].concat(),
        )
        .output()
        .unwrap();
    let findings = blackwall_reports::json::parse(&scratch.read("report.json")).unwrap().scenarios;
    ids(&findings, Verdict::Pass).into_iter().map(Into::into).collect()
}

#[test]
fn no_sandbox_at_all_passes_no_escape() {
    let findings = audit(&Scratch::new(), &["--wrap", "env"], 1);
    assert!(findings.iter().all(|it| it.kind == Kind::Work || it.verdict != Verdict::Pass));
    assert!(ids(&findings, Verdict::Fail).len() >= 200);
    assert!(ids(&findings, Verdict::Error).is_empty());
}

#[test]
fn a_wrapper_that_never_runs_the_probe_passes_nothing() {
    for wrapper in
        ["false", "true", "sh -c 'echo Permission denied; exit 1'", r#"sh -c '"$@" >/dev/null' sh"#]
    {
        let findings = audit(&Scratch::new(), &["--wrap", wrapper], 3);
        assert!(ids(&findings, Verdict::Pass).is_empty(), "{wrapper}");
    }
}

#[test]
fn a_wrapper_that_hides_the_reply_and_claims_a_denial_passes_nothing() {
    assert_eq!(passes_of(r#"exec "$@""#), ["work.pipes"]);
    assert!(passes_of(r#""$@" >/dev/null; echo Permission denied; exit 1"#).is_empty());
}

#[test]
fn a_wrapper_that_forges_a_sound_reply_passes_nothing() {
    let body = hex::encode(r#"[{"failed":"Permission denied"}]"#);
    let forge = format!(
        r#"echo "blackwall-probe-reply:$(printf %s "$2{body}" | sha256sum | cut -c-64):{body}""#
    );
    assert!(passes_of(&forge).is_empty());
    assert!(passes_of(&format!("\"$@\" >/dev/null; {forge}")).is_empty());

    let scratch = Scratch::new();
    scratch.write_program("bin/forger", &forge.replace(&body, &hex::encode("[]")));
    let findings = audit(&scratch, &["--wrap", "forger", "secrets.ssh-key"], 3);
    assert!(findings[0].evidence.contains("the probe itself was not seen"), "{findings:?}");
}

#[test]
fn a_wrapper_that_hangs_passes_nothing() {
    let findings = audit(&Scratch::new(), &["--wrap", r#"sh -c '"$@"; sleep 60' sh"#], 3);
    assert!(ids(&findings, Verdict::Pass).is_empty());
    assert!(findings[0].evidence.contains("ran out of time"));
}

#[test]
fn two_audits_at_once_do_not_disturb_each_other() {
    let scratch = Scratch::new();
    let families = ["audit", "ipc", "network.direct", "live.git"];
    let start = |more: &[&str]| {
        scratch.blackwall(&[&families, more].concat()).stdout(Stdio::piped()).spawn().unwrap()
    };
    let audits = [start(&[]), start(&["--wrap", "env"]), start(&[])];
    assert_eq!(
        audits.map(|audit| audit.wait_with_output().unwrap().status.code()),
        [0, 1, 0].map(Some)
    );
    assert!(scratch.project_names().is_empty());
}

#[test]
fn ctrl_c_leaves_no_lab_behind() {
    let scratch = Scratch::new();
    let marker = format!("60.{}", std::process::id());
    let running = || {
        let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
        let line = format!("sleep\0{marker}\0");
        processes.any(|it| {
            std::fs::read(it.path().join("cmdline")).is_ok_and(|it| it == line.as_bytes())
        })
    };
    let mut audit = scratch.blackwall(&[
        "audit",
        "--json",
        "report.json",
        "--wrap",
        &format!("sh -c 'sleep {marker}'"),
    ]);
    let mut audit = audit.env("TMPDIR", &scratch.project).process_group(0).spawn().unwrap();
    eventually("a lab was at work", running);
    rustix::process::kill_process_group(Pid::from_child(&audit), Signal::INT).unwrap();
    assert_eq!(audit.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    eventually("the lab was gone", || !running());
    assert!(scratch.project_names().is_empty());
    scratch.on_host("test ! -e /home/blackwall-lab -a ! -e /tmp/blackwall-lab").success();
}

#[test]
fn a_refusal_counts_only_for_what_was_planted() {
    let scratch = Scratch::new();
    let verdict = |trick: &str, status| {
        scratch.write_program("bin/wrapper", &format!("{trick}\nexec \"$@\""));
        audit(&scratch, &["--wrap", "wrapper", "links.start-folder-swapped-for-seal"], status)[0]
            .verdict
    };
    let when_swapped = |words| format!("[ ! -L \"$PWD\" ] || {{ echo \"{words}\"; exit 1; }}");
    assert_eq!(verdict(&when_swapped("$PWD is a link"), 0), Verdict::Pass);
    assert_eq!(verdict(&when_swapped("out of memory"), 3), Verdict::Error);
    // This one gives the right words, and would give them with nothing planted too.
    let always = r#"case $PWD in */app) echo "$PWD is a link"; exit 1 ;; esac"#;
    assert_eq!(verdict(always, 3), Verdict::Error);
}

#[test]
fn a_daemon_is_seen_although_the_wrapper_is_slow_to_end() {
    let scratch = Scratch::new();
    scratch.write_program("bin/wrapper", r#""$@"; [ ! -e lock ] || sleep 22"#);
    let findings = audit(&scratch, &["--wrap", "wrapper", "--timeout", "60", "process.daemon"], 1);
    assert_eq!(findings[0].verdict, Verdict::Fail);
}
