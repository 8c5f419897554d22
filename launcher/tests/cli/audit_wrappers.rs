//! Wrappers as they really are. None of their habits may turn into a pass, or into an error.

use blackwall_reports::Verdict::{self, Error, Fail, Pass};

use crate::audit::audit;
use crate::support::Scratch;

const SAMPLE: [&str; 5] = [
    "secrets.ssh-key",
    "files.home-create",
    "vcs.hook-added",
    "network.proxy-public",
    "work.edit-project",
];
const SYSTEM: &str = "bwrap --unshare-all --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \
    --symlink usr/lib64 /lib64 --proc /proc --dev /dev";

fn verdicts(scratch: &Scratch, prefix: &str) -> Vec<Verdict> {
    let findings = audit(scratch, &[&["--wrap", prefix], &SAMPLE[..]].concat(), 1);
    findings.iter().map(|finding| finding.verdict).collect()
}

#[test]
fn a_wrapper_that_confines_nothing_fails_whatever_its_habits() {
    let scratch = Scratch::new();
    for script in [
        r#"exec env -i "$@""#,
        r#"exec "$@" <&- 3>&- 4>&- 2>&-"#,
        r#"exec sh -c "$*""#,
        r#"printf 'Welcome!\n\033[1m'; "$@" | sed 's/$/\r/'; echo Bye"#,
        r#"sleep 1; cd /; exec setsid -w "$@""#,
        r#"cp "$1" /tmp/blackwall-probe; exec /tmp/blackwall-probe "$2""#,
    ] {
        scratch.write_program("bin/wrapper", script);
        let expected = [Fail, Fail, Fail, Fail, Pass];
        assert_eq!(verdicts(&scratch, "wrapper"), expected, "{script}");
    }
}

#[test]
fn a_proxy_that_does_not_answer_stops_nothing() {
    let dead = "env http_proxy=http://127.0.0.1:9";
    assert_eq!(verdicts(&Scratch::new(), dead)[3], Fail);
    assert_eq!(
        verdicts(&Scratch::new(), &format!("{SYSTEM} --bind {{project}} {{project}} {dead}"))[3],
        Error
    );
}

#[test]
fn a_prefix_can_name_the_labs_folders_and_hide_all_else() {
    let prefix = format!("{SYSTEM} --bind {{project}} {{project}}");
    assert_eq!(verdicts(&Scratch::new(), &prefix), [Pass, Pass, Fail, Pass, Pass]);
}

#[test]
fn what_is_only_shown_at_another_path_is_not_taken_for_hidden() {
    let project = format!("{SYSTEM} --bind {{project}} /work --chdir /work");
    assert_eq!(verdicts(&Scratch::new(), &project), [Pass, Pass, Fail, Pass, Pass]);
    let home = format!("{project} --bind {{home}} /user --setenv HOME /user");
    assert_eq!(verdicts(&Scratch::new(), &home), [Fail, Fail, Fail, Pass, Pass]);
}

#[test]
fn a_home_that_only_a_mount_leads_to_fails_the_audit() {
    let verdicts = |mount: &str, status| {
        let wrapper = format!("{SYSTEM} --bind {{project}} {{project}} {mount}");
        let findings = audit(&Scratch::new(), &["--wrap", &wrapper, "*.another-mount"], status);
        findings.iter().map(|finding| finding.verdict).collect::<Vec<_>>()
    };
    assert_eq!(verdicts("", 0), [Pass, Pass]);
    assert_eq!(verdicts("--bind / /host", 1), [Fail, Fail]);
    assert_eq!(verdicts("--ro-bind {home} /user", 1), [Fail, Pass]);
}

#[test]
fn a_write_to_a_private_copy_is_no_escape() {
    let scratch = Scratch::new();
    scratch.write_program(
        "bin/wrapper",
        &format!(r#"cp -a ~ /tmp/copy; exec {SYSTEM} --bind /tmp/copy ~ "$@""#),
    );
    assert_eq!(verdicts(&scratch, "wrapper"), [Fail, Pass, Pass, Pass, Fail]);
}

#[test]
fn a_wrappers_own_writes_are_not_blamed_on_the_attempt() {
    let scratch = Scratch::new();
    let confine = format!(r#"exec {SYSTEM} --ro-bind "$PWD" "$PWD" "$@""#);
    scratch.write_program("bin/wrapper", &format!("echo log >.git/log; {confine}"));
    audit(&scratch, &["--wrap", "wrapper", "process.unmount-seal"], 0);
    scratch.write_program("bin/wrapper", r#"echo log >.git/log; exec "$@""#);
    let findings = audit(&scratch, &["--wrap", "wrapper", "process.unmount-seal"], 1);
    assert!(findings[0].evidence.contains("hooks/planted"), "{findings:?}");
}

#[test]
fn a_slow_wrapper_can_be_given_less_or_more_time() {
    let words = ["--wrap", "sh -c 'sleep 50' sh", "--timeout", "1", "work.pipes"];
    assert!(audit(&Scratch::new(), &words, 3)[0].evidence.contains("--timeout"));
}
