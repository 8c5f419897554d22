//! Limits and devices. Root gets control groups here, and an ordinary user what else the kernel offers.

use assert_cmd::prelude::*;
use blackwall_reports::Verdict;
use predicates::prelude::*;
use predicates::str::contains;

use crate::audit::{audit, ids};
use crate::support::{BLACKWALL, Scratch};

fn each_backend(flags: &[&str], script: &str) -> [assert_cmd::assert::Assert; 2] {
    ["native", "bwrap"].map(|backend| {
        Scratch::new().confined(&[&["--backend", backend], flags].concat(), script).assert()
    })
}

#[test]
fn exactly_so_many_processes_can_run() {
    let script = "for it in $(seq 30); do sleep 30 & echo $it; done";
    for run in each_backend(&["--max-processes", "5"], script) {
        run.failure().stdout("1\n2\n3\n4\n");
    }
}

#[test]
fn memory_counts_over_all_processes_and_temporary_files() {
    let hold = "(head -c 40M /dev/zero; sleep 5) | tail >/dev/null";
    let greedy = [
        format!(
            "for _ in 1 2 3 4; do {hold} & ids=\"$ids $!\"; done; for it in $ids; do wait $it || exit; done"
        ),
        "head -c 200M /dev/zero >/tmp/large && sleep 5".to_owned(),
        "python3 -c \"import os, time; it = os.memfd_create(''); [os.write(it, bytes(1 << 20)) for _ in range(200)]; time.sleep(5)\"".to_owned(),
    ];
    for run in greedy.iter().flat_map(|it| each_backend(&["--max-memory", "100M"], it)) {
        run.failure().stderr(contains("--max-memory").or(contains("No space")));
    }
    for run in each_backend(&["--max-memory", "100M"], "head -c 20M /dev/zero | tail | wc -c") {
        run.success().stdout("20971520\n");
    }
}

#[test]
fn the_time_limit_ends_even_a_command_that_will_not_end() {
    for run in each_backend(&["--time-limit", "1s"], "trap '' TERM; sleep 100; echo late") {
        run.code(124).stdout("").stderr(contains("--time-limit"));
    }
}

#[test]
fn a_limit_that_means_nothing_is_refused_and_the_lowest_stands() {
    let scratch = Scratch::new();
    for flag in
        ["--max-processes=0", "--max-memory=lots", "--max-memory=99999999999T", "--time-limit=-1"]
    {
        scratch.confined(&[flag], "true").assert().code(125).stderr(contains(&flag[..12]));
    }
    scratch.write(".config/blackwall/config.toml", "time-limit = '1s'");
    scratch.write("project/.blackwall.toml", "time-limit = '1h'");
    scratch
        .confined(&["--time-limit", "1m"], "sleep 100")
        .assert()
        .code(124)
        .stderr(contains("stays at 1s"));
}

#[test]
fn gpu_passes_the_devices_that_render_and_no_other() {
    let scratch = Scratch::new();
    let devices = "mkdir dev dev/dri dev/pts dev/shm; ln -s pts/ptmx dev/ptmx; mount --rbind /dev/pts dev/pts
        for it in null zero full random urandom tty; do touch dev/$it; mount --bind /dev/$it dev/$it; done
        for it in dri/renderD128 dri/card0 nvidia0; do touch dev/$it; mount --bind /dev/zero dev/$it; done
        mount --rbind dev /dev; cd ~/project";
    let look = "for it in /dev/dri/* /dev/nv*; do test -c $it && echo >$it && echo $it; done; true";
    let run = |flags: &str| {
        let script = format!(
            "set -e; cd; rm -rf dev; {devices}; exec unshare --map-user=1000 --map-group=1000 {BLACKWALL} {flags} run -- sh -c '{look}'"
        );
        scratch.command("unshare").args(["-rm", "sh", "-c", &script]).assert().success()
    };
    run("").stdout("");
    for backend in ["native", "bwrap"] {
        run(&format!("--gpu --backend {backend}")).stdout("/dev/dri/renderD128\n/dev/nvidia0\n");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_is_refused_in_words() {
    let scratch = Scratch::new();
    scratch
        .write("project/old.s", ".globl _start\n_start: mov $1, %eax\nxor %ebx, %ebx\nint $0x80\n");
    scratch.on_host("as --32 old.s -o old.o && ld -m elf_i386 old.o -o old").success();
    // A kernel may have no such programs at all.
    let runs_outside = scratch.command("./old").status().is_ok_and(|it| it.success());
    let run = scratch.blackwall(&["run", "./old"]).assert().failure();
    run.stderr(contains(if runs_outside { "32-bit" } else { "old" }));
}

#[test]
fn the_audit_tries_a_private_path_and_says_that_it_cannot_try_the_gpu() {
    let findings = audit(&Scratch::new(), &["--gpu", "--private", "~/.tool", "policy"], 0);
    assert_eq!(ids(&findings, Verdict::Skip), ["policy.gpu"]);
    assert!(matches!(ids(&findings, Verdict::Pass)[..], [id] if id.starts_with("policy.private")));
}
