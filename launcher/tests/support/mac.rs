//! Blackwall's back end for the Mac, on Linux, with stand-ins for the programs of a Mac's that it meets.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::PathBuf;

use super::{BLACKWALL, Scratch};

/// Each takes the place of one in /usr/bin. `@TOP@` is the folder that holds the scratch home.
const PROGRAMS: [(&str, &str); 7] = [
    ("sandbox-exec", r#"exec /usr/bin/stand-in --as-sandbox-exec @TOP@/denials "$@""#),
    // The last argument is the predicate, which quotes a tag.
    ("log", r#"for last; do :; done; tag=${last#*\"}; grep -sF "${tag%\"}" @TOP@/denials; true"#),
    (
        "getconf",
        r#"[ "$1" = DARWIN_USER_TEMP_DIR ] || exec gnu-getconf "$@"
        [ -d @TOP@/folders/T ] || mkdir -p @TOP@/folders/T @TOP@/folders/C 2>/dev/null
        echo "@TOP@/folders/T/$DIRHELPER_USER_DIR_SUFFIX""#,
    ),
    // A Mac's takes no notice of TMPDIR.
    ("mktemp", r#"TMPDIR=@TOP@/folders/T/$DIRHELPER_USER_DIR_SUFFIX exec gnu-mktemp "$@""#),
    ("ps", "echo 'ps: Operation not permitted' >&2; exit 126"),
    ("pgrep", "echo 'pgrep: Cannot get process list' >&2; exit 3"),
    ("pkill", "echo 'pkill: Cannot get process list' >&2; exit 3"),
];

thread_local!(static IS_ON_A_MAC: Cell<bool> = const { Cell::new(false) });

/// Runs a test with [`Scratch::launcher`] set to the Mac's.
pub fn on_a_mac(test: fn()) {
    IS_ON_A_MAC.set(true);
    let outcome = std::panic::catch_unwind(test);
    IS_ON_A_MAC.set(false);
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

pub fn is_on_a_mac() -> bool {
    IS_ON_A_MAC.get()
}

/// A test program that calls this first is also the stand-in for `sandbox-exec`.
pub fn act_as_stand_in() {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    #[cfg(target_os = "linux")]
    if arguments.first().is_some_and(|it| it == "--as-sandbox-exec") {
        blackwall_seatbelt::stand_in::main(&arguments[1..]);
    }
    drop(arguments);
}

impl Scratch {
    pub fn launcher(&self) -> String {
        if is_on_a_mac() {
            self.blackwall_for_mac().display().to_string()
        } else {
            BLACKWALL.into()
        }
    }

    /// Returns a `blackwall` that uses Seatbelt. It has `../opt` of the scratch home as its `/opt`, if that exists.
    pub fn blackwall_for_mac(&self) -> PathBuf {
        let (top, program) =
            (self.home.parent().unwrap().display(), self.home.with_file_name("mac/blackwall"));
        if program.exists() {
            return program;
        }
        let mut prefix = String::new();
        if cfg!(target_os = "linux") {
            for (name, script) in PROGRAMS {
                self.write_program(
                    &format!("../stand-ins/{name}"),
                    &script.replace("@TOP@", &top.to_string()),
                );
            }
            self.on_host("cd ~/../stand-ins; touch stand-in; for it in getconf mktemp; do cp /usr/bin/$it gnu-$it; done").success();
            let steps = [
                format!("mount -t overlay -o lowerdir={top}/stand-ins:/usr/bin overlay /usr/bin"),
                format!("mount --bind {:?} /usr/bin/stand-in", std::env::current_exe().unwrap()),
                format!("[ ! -d {top}/opt ] || mount --bind {top}/opt /opt"),
                r#"exec unshare --map-user=1000 --map-group=1000 "$@""#.into(),
            ];
            prefix = format!("unshare -rm sh -ec '{}' sh", steps.join("; "));
        }
        self.write_program(
            "../mac/blackwall",
            &format!(r#"exec {prefix} {BLACKWALL:?} --backend seatbelt "$@""#),
        );
        program
    }
}
