//! The record of each run, in `runs --json` and in the system log.

use std::net::TcpListener;

use assert_cmd::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::support::machine::Machine;
use crate::support::network::read_request;
use crate::support::{Scratch, Session};

const TOKEN: &str = "a-token-that-is-lent";

fn runs(scratch: &Scratch) -> Vec<Value> {
    let listed: Value = serde_json::from_str(&scratch.printed(&["runs", "--json"])).unwrap();
    assert_eq!((&listed["format"], &listed["version"]), (&json!("blackwall-runs"), &json!(1)));
    listed["runs"].as_array().unwrap().clone()
}

#[test]
fn a_record_says_who_ran_what_and_what_it_reached_and_used() {
    let (machine, server) = (Machine::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    let served = std::thread::spawn(move || read_request(&server.accept().unwrap().0).unwrap().1);
    let script = format!(
        r#"curl -s -H "x-api-key: $USED" localhost:{port}; curl -s refused.invalid; exit 7"#
    );
    machine.write_program("tools/node_modules/claude/cli", &script);
    machine.write("tools/node_modules/claude/package.json", r#"{"version": "2.1.3"}"#);
    machine.on_host("mkdir ~/bin; ln -s ../tools/node_modules/claude/cli ~/bin/claude").success();
    let launch = |more: &str| {
        let mut command = machine.run(&format!(
            "--secret USED=localhost:{port} --secret IDLE=idle.invalid {more} claude"
        ));
        command.env("USED", TOKEN).env("IDLE", "another-token").env("USER", "forged").assert()
    };
    let plan: Value =
        serde_json::from_slice(&launch("--print --json").get_output().stdout).unwrap();
    launch("").code(7);
    assert!(served.join().unwrap().contains(TOKEN));

    let [run] = &runs(&machine)[..] else { panic!("there is one run") };
    for (field, value) in [
        ("id", json!(1)),
        ("user", json!("admin")),
        ("status", json!(7)),
        ("plan_digest", plan["digest"].clone()),
        ("hosts_allowed", json!([format!("127.0.0.1:{port}")])),
        ("hosts_refused", json!(["refused.invalid:80"])),
        ("secrets_used", json!(["$USED"])),
    ] {
        assert_eq!(run[field], value, "{field}");
    }
    assert_eq!(
        (&run["agent"]["name"], &run["agent"]["version"]),
        (&json!("claude"), &json!("2.1.3"))
    );
    assert!(
        run["ended"].as_i64() >= run["started"].as_i64()
            && run["secrets_lent"].to_string().contains("$IDLE")
    );
    assert!(!run.to_string().contains(TOKEN) && machine.logged().is_empty());
}

#[test]
fn a_plain_run_is_on_record_even_if_it_is_killed_and_leaves_undo_to_the_one_before() {
    let scratch = Scratch::new();
    scratch.confined(&["--snapshot"], "touch made").assert().success();
    scratch.confined(&[], "true").assert().success();
    let session = Session::start(&scratch, &["--allow-host", "example.org"]);
    crate::support::eventually("its start was recorded", || runs(&scratch).len() == 3);
    assert_eq!(runs(&scratch)[2]["running"], true);
    session.kill();
    let all = runs(&scratch);
    let field = |name: &str| Value::from_iter(all.iter().map(|it| it[name].clone()));
    assert_eq!((field("id"), field("status")), (json!([1, null, null]), json!([0, 0, null])));
    assert!(
        all[0]["plan_digest"] == all[1]["plan_digest"]
            && all[1]["plan_digest"] != all[2]["plan_digest"]
    );
    scratch.blackwall(&["undo"]).assert().success();
    assert!(!scratch.project.join("made").exists());
}

#[test]
fn the_system_log_gets_each_start_and_end_and_nothing_from_inside() {
    let machine = Machine::with_ceiling("contact = 'Ask us'\nalways.record = 'syslog'");
    let script = "logger forged; curl -s refused.invalid; echo hunter2; exit 3";
    machine.run(&format!("-q run sh -c '{script}'")).assert().code(3);
    let record =
        |line: &String| serde_json::from_str::<Value>(line.split_once("]: ").unwrap().1).unwrap();
    let logged = machine.logged();
    assert!(logged.iter().all(|it| it.starts_with("<13>blackwall[") && !it.contains("hunter2")));
    let [start, end] = &logged.iter().map(record).collect::<Vec<_>>()[..] else {
        panic!("{logged:?}")
    };
    assert_eq!(
        (&start["event"], &end["event"], &end["status"]),
        (&json!("start"), &json!("end"), &json!(3))
    );
    assert!(start["key"] == end["key"] && end["key"] == runs(&machine)[0]["key"]);
    assert_eq!(end["hosts_refused"], json!(["refused.invalid:80"]));

    std::fs::remove_file(machine.home.with_file_name("log")).unwrap();
    machine
        .run("run touch ran")
        .assert()
        .code(125)
        .stderr(contains("nothing was started (Ask us)"));
    machine.run("doctor").assert().code(1).stdout(contains("cannot write to /dev/log"));
    assert_eq!(machine.project_names(), [".git"]);
}
