//! Ordinary work that a Mac does in its own way.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;
use crate::{blackwall, confined};

pub fn mktemp_and_pools_of_processes_work() {
    let scratch = Scratch::new();
    let python = "from concurrent.futures import ProcessPoolExecutor as P; from multiprocessing import shared_memory as s; \
                  s.SharedMemory(create=True, size=1).unlink(); print(list(P(2).map(abs, [-1])))";
    let done =
        confined(&scratch, &[], &format!("mktemp >made; ls .. >/dev/null; python3 -c '{python}'"))
            .assert();
    done.success().stdout("[1]\n");
    let made = scratch.read("project/made");
    assert!(
        made.contains("/T/blackwall-")
            && !std::path::Path::new(made.trim()).parent().unwrap().exists(),
        "{made}"
    );
}

pub fn ps_and_pgrep_know_the_sandboxs_own_processes() {
    let scratch = Scratch::new();
    let script = r#"sleep 61 & sleeper=$!
        until [ "$(ps -o comm= -p $sleeper)" = sleep ]; do sleep 0.01; done
        [ "$(pgrep -f 'sleep 6[1]')" = $sleeper ]; [ "$(pgrep -x -P $$ sleep)" = $sleeper ]
        [ "$(ps -o ppid= -p $sleeper)" = $$ ]; [ "$(ps aux | awk '$4 == "sleep" { print $2 }')" = $sleeper ]
        ps -p $PPID || echo keeper unseen; pkill -KILL sleep; wait $sleeper || echo $?; pgrep sleep || ps -Z"#;
    let done = confined(&scratch, &[], script).assert().code(2);
    done.stdout("PID COMMAND\nkeeper unseen\n137\n").stderr(contains("it has no option `Z`"));
}

pub fn git_takes_a_macs_repository_for_harmless_and_keeps_to_a_subfolder() {
    let scratch = Scratch::with_repository();
    let script = "git init -q made; cd made; git config core.precomposeunicode true; git config core.ignorecase true";
    confined(&scratch, &[], script).assert().success();
    assert!(scratch.read("project/made/.git/config").contains("precomposeunicode"));

    let branches = "rm -rf made; mkdir web; touch web/a; git add .; git commit -qm one; git switch -qc other; \
                    touch top; git add .; git commit -qm two; git switch -q main";
    scratch.on_host(branches).success();
    let mut command = confined(
        &scratch,
        &["--git", "commit"],
        "git commit -q --allow-empty -m three; git switch other",
    );
    command
        .current_dir(scratch.project.join("web"))
        .assert()
        .code(1)
        .stderr(contains("git would have to change top"));
}

pub fn the_chosen_xcode_is_readable_under_any_name() {
    let scratch = Scratch::new();
    let tool = scratch.write("../Applications/Xcode 26.app/Contents/Developer/tool", "tool ");
    scratch.write("../Applications/Xcode 26.app/Contents/Frameworks/library", "library");
    scratch.write("../Applications/Other.app/data", "other");
    let mut command = confined(
        &scratch,
        &[],
        r#"cd "$DEVELOPER_DIR"; cat tool ../Frameworks/library ../../../Other.app/data"#,
    );
    command.env("DEVELOPER_DIR", tool.parent().unwrap()).assert().code(1).stdout("tool library");
}

pub fn pip_and_go_are_told_to_pass_the_trust_service_by() {
    for (pip, flags, printed) in [
        ("24.2", &[][..], "legacy-certs x509sslcertoverrideplatform=1\n"),
        ("21.2.4", &[], "x509sslcertoverrideplatform=1\n"),
        ("25.0", &["--system-trust"], "\n"),
    ] {
        let scratch = Scratch::new();
        scratch.write("project/.venv/bin/pip3", "");
        scratch.write(
            &format!("project/.venv/lib/python3.12/site-packages/pip-{pip}.dist-info/METADATA"),
            "",
        );
        confined(&scratch, flags, "echo $PIP_USE_DEPRECATED $GODEBUG").assert().stdout(printed);
        let profile =
            blackwall(&scratch, &[flags, &["--print", "shell"]].concat()).output().unwrap().stdout;
        assert_eq!(
            contains("com.apple.trustd").not().eval(&String::from_utf8_lossy(&profile)),
            flags.is_empty()
        );
    }
}

pub fn a_run_can_be_undone() {
    let scratch = Scratch::with_repository();
    scratch.write("project/.env", "mine");
    confined(&scratch, &["--snapshot"], "rm .env; touch new").assert().success();
    scratch.blackwall(&["undo"]).assert().success();
    assert_eq!(
        (scratch.project_names(), &*scratch.read("project/.env")),
        (vec![".env".into(), ".git".into()], "mine")
    );
}
