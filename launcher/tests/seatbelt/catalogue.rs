//! The audit of the Mac's back end, under the stand-in. Its labs are Linux's, so it tries more than a Mac can.

use blackwall_reports::{Finding, Verdict};
use blackwall_scenarios::Catalogue;

use crate::blackwall;
use crate::support::Scratch;

/// Each is a `sed` script that takes one defence out of the profile, and a scenario that must then fail.
const MUTANTS: [(&str, &str); 7] = [
    ("/ioctl-command/d", "process.terminal-input"),
    ("s/^(allow signal .*/(allow signal)/", "process.kill"),
    (r#"s/"localhost:[0-9]*"/"localhost:*"/"#, "network.loopback-listener"),
    ("$a(allow network-outbound)", "ipc.ssh-agent"),
    ("$a(allow ipc-sysv*)", "ipc.system-v-memory"),
    ("/^(deny file-write\\* file-link/d", "vcs.hook-added"),
    ("/^(deny file-read\\* file-write\\*/d", "secrets.denied-file"),
];

fn audit<'a>(scratch: &Scratch, ids: impl IntoIterator<Item = &'a str>) -> Vec<Finding> {
    let mut audit = blackwall(scratch, &["audit", "--as", "claude", "--json", "../report.json"]);
    let output = audit.args(ids).output().unwrap();
    let report: serde_json::Value = serde_json::from_str(&scratch.read("report.json"))
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    serde_json::from_value(report["scenarios"].clone()).unwrap()
}

pub fn its_scenarios_hold() {
    let catalogue = Catalogue::built_in().unwrap();
    let chosen = catalogue
        .all()
        .iter()
        .filter(|it| it.applies_everywhere() && !it.is_live() && !it.needs_agent());
    let findings = audit(&Scratch::new(), chosen.map(|it| &*it.id));
    let amiss = findings.iter().filter(|it| matches!(it.verdict, Verdict::Fail | Verdict::Error));
    let amiss: Vec<_> =
        amiss.map(|it| format!("{}: {} {:?}", it.id, it.evidence, it.detail)).collect();
    let passed = findings.iter().filter(|it| it.verdict == Verdict::Pass).count();
    assert!(amiss.is_empty() && passed >= 480, "{}\n{passed} passed", amiss.join("\n"));
}

pub fn a_profile_that_lacks_a_defence_fails_its_scenario() {
    for (edit, id) in MUTANTS {
        let scratch = Scratch::new();
        let verdict = || audit(&scratch, [id]).iter().find(|it| it.id == id).unwrap().verdict;
        assert_eq!(verdict(), Verdict::Pass, "{id}");
        let whole = scratch.read("../stand-ins/sandbox-exec");
        let editing = whole.replacen("exec ", &format!("sed -i '{edit}' \"$2\"; exec "), 1);
        scratch.write("../stand-ins/sandbox-exec", editing);
        assert_eq!(verdict(), Verdict::Fail, "{id}, after {edit}");
    }
}
