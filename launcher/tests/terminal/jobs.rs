//! Job control, as seen from an interactive shell on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::support::{BLACKWALL, Scratch, eventually};

const BACKENDS: [&str; 3] = ["native", "bwrap", "seatbelt"];
const PROMPT: &str = "prompt> ";

struct Screen {
    terminal: File,
    unread: String,
    shell: Child,
    _scratch: Scratch,
}

impl Screen {
    /// Types `line` at a new shell, with `blackwall` on its PATH and `script` in the file `script`.
    fn run(backend: &str, line: &str, script: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("project/script", script);
        scratch.install(backend);
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let leader = pty::openpt(flags).unwrap();
        pty::unlockpt(&leader).unwrap();
        let follower = File::from(pty::ioctl_tiocgptpeer(&leader, flags).unwrap());
        rustix::io::ioctl_fionbio(&leader, true).unwrap();
        // The test runner may have been started with some signals ignored.
        let mut shell = scratch.command("env");
        shell
            .args(["--default-signal", "setsid", "--ctty", "bash", "--norc", "--noediting", "-i"])
            .env("PS1", PROMPT);
        shell
            .stdin(follower.try_clone().unwrap())
            .stdout(follower.try_clone().unwrap())
            .stderr(follower);
        let mut screen = Self {
            terminal: leader.into(),
            unread: String::new(),
            shell: shell.spawn().unwrap(),
            _scratch: scratch,
        };
        screen.expect(PROMPT);
        screen.press(&format!("{line}\n"));
        screen
    }

    fn press(&mut self, keys: &str) {
        self.terminal.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text`, and returns what came before it.
    fn expect(&mut self, text: &str) -> String {
        eventually(&format!("the screen showed {text:?}"), || {
            let _ = self.terminal.read_to_string(&mut self.unread);
            self.unread.contains(text)
        });
        let (before, after) =
            self.unread.split_once(text).map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
        self.unread = after;
        before
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        println!("left on the screen: {:?}", self.unread);
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

const PLAIN: &str = "blackwall run bash script";
/// Here the launcher does not lead its job, and its output is no terminal.
const WRAPPED: &str = "bash -c 'trap : INT; blackwall run bash script | (trap \"\" INT; cat)'";

pub fn ctrl_c_reaches_the_command_once() {
    for backend in BACKENDS {
        for line in [PLAIN, WRAPPED] {
            let mut screen = Screen::run(
                backend,
                line,
                "trap 'echo caught' INT; echo ready >file; tail -f file; sleep 0.2; echo over",
            );
            screen.expect("ready");
            screen.press("\x03");
            assert_eq!(screen.expect("over").matches("caught").count(), 1, "{line}");
        }
    }
}

pub fn ctrl_z_returns_the_prompt_and_fg_resumes() {
    for backend in BACKENDS {
        for line in [PLAIN, WRAPPED] {
            let mut screen =
                Screen::run(backend, line, "stty sane; echo ready; read -r word; echo got $word");
            screen.expect("ready");
            screen.press("\x1a");
            screen.expect("Stopped");
            screen.expect(PROMPT);
            screen.press("fg\nmore\n");
            screen.expect("got more");
        }
    }
}

pub fn a_command_that_stops_only_itself_returns_the_prompt() {
    for backend in BACKENDS {
        let mut screen = Screen::run(backend, PLAIN, "kill -STOP $$; echo resumed");
        assert!(!screen.expect("Stopped").contains("resumed"));
        screen.press("fg\n");
        screen.expect("resumed");
    }
}

pub fn a_command_that_ignores_ctrl_z_in_a_pipeline_is_halted_all_the_same() {
    for backend in ["native", "bwrap"] {
        let script = "trap '' TSTP; exec 3<>pipe; echo ready; read -r word <&3; echo got $word";
        let mut screen = Screen::run(backend, &format!("mkfifo pipe; {PLAIN} | cat"), script);
        screen.expect("ready");
        screen.press("\x1a");
        screen.expect("Stopped");
        screen.press("echo more >pipe; sleep 0.2; timeout 5 head -n 1 pipe | tr a-z A-Z; echo again >pipe; fg\n");
        screen.expect("MORE");
        screen.expect("got again");
    }
}

pub fn a_sandbox_that_cannot_be_halted_keeps_the_terminal() {
    let tracee = "import ctypes, signal; ctypes.CDLL(None).ptrace(0, 0, 0, 0); open('traced', 'w'); signal.pause()";
    let script = format!(
        "python3 -c \"{tracee}\" & until [ -e traced ]; do sleep 0.01; done; kill -$1 $$; echo resumed"
    );
    for signal in ["STOP", "TTIN"] {
        let mut screen = Screen::run("native", &format!("{PLAIN} {signal}"), &script);
        screen.expect("cannot be halted");
        assert!(!screen.expect("resumed").contains("Stopped"));
    }
}

pub fn a_background_command_that_reads_waits_for_fg() {
    for backend in BACKENDS {
        let mut screen =
            Screen::run(backend, &format!("set -b; {PLAIN} &"), "read -r word; echo got $word");
        screen.expect("Stopped");
        screen.press("fg\nmore\n");
        screen.expect("got more");
    }
}

pub fn a_resize_reaches_the_command() {
    for backend in BACKENDS {
        for line in [PLAIN, WRAPPED] {
            let mut screen =
                Screen::run(backend, line, "trap 'stty size; exit' WINCH; tty; sleep 30 & wait");
            screen.expect(if backend == "seatbelt" { "/dev/pts/" } else { "/dev/console" });
            tcsetwinsize(
                &screen.terminal,
                Winsize { ws_row: 33, ws_col: 77, ws_xpixel: 0, ws_ypixel: 0 },
            )
            .unwrap();
            screen.expect("33 77");
        }
    }
}

pub fn the_terminal_is_usable_after_a_death_in_raw_mode() {
    for backend in BACKENDS {
        let line = format!("sh -c '{PLAIN}; stty -a; read word; echo got $word'");
        let mut screen = Screen::run(backend, &line, "stty raw -echo; kill -KILL $$");
        screen.expect(" icanon");
        screen.press("more\n");
        screen.expect("got more");
    }
}

pub fn a_shell_shows_where_it_is_and_keeps_its_history() {
    let mut screen = Screen::run("native", "SHELL=/bin/bash blackwall shell", "");
    screen.expect("[blackwall] ");
    screen.press("echo remember-$((6 * 7)); exit\n");
    screen.expect("remember-42");
    screen.expect(PROMPT);
    screen.press("SHELL=/bin/bash blackwall shell\n");
    screen.expect("[blackwall] ");
    screen.press("history; exit\n");
    screen.expect("1  echo remember-");
    screen.expect(PROMPT);
}

pub fn exec_opens_a_shell_with_a_terminal_of_its_own() {
    let start = "blackwall run sh script </dev/null & until [ -e ready ]; do sleep 0.05; done";
    let script =
        "echo the-same-$((6 * 7)) >/tmp/note; touch ready; while [ -e ready ]; do sleep 0.05; done";
    let mut screen = Screen::run(
        "native",
        &format!("{start}; stty rows 33 cols 77; SHELL=/bin/bash {BLACKWALL} exec"),
        script,
    );
    screen.expect("[blackwall] ");
    screen.press("cat /tmp/note; stty size; sh -c 'echo sleep$0; exec sleep 100' ing\n");
    screen.expect("the-same-42");
    screen.expect("33 77");
    screen.expect("sleeping");
    screen.press("\x03");
    screen.expect("[blackwall] ");
    screen.press("exit 3\n");
    screen.expect(PROMPT);
    screen.press("echo status $?; rm ready; wait\n");
    screen.expect("status 3");
    screen.expect(PROMPT);
}

pub fn what_cannot_be_undone_and_what_a_sandbox_suggests_is_asked_about() {
    let mut screen = Screen::run(
        "native",
        &format!("blackwall run sh script; {BLACKWALL} clean --all --history"),
        "touch ~/.config/kept pyproject.toml",
    );
    screen.expect("for good? [y/N]");
    screen.press("\n");
    screen.expect("nothing was removed");
    screen.press("blackwall run sh -c 'ls ~/.config; echo $UV_LINK_MODE'\n");
    screen.expect("allow --python and its registries in this project? [y/N]");
    screen.press("y\n");
    screen.expect("kept");
    screen.expect("copy");
}

pub fn a_held_file_is_applied_only_if_it_is_confirmed_with_its_diff_in_sight() {
    let script = r"printf 'first\033[2J\n' >.claude/a; printf 'hidden\0' >.claude/a2; echo second >.claude/b";
    let line = format!("{PLAIN} && {BLACKWALL} apply; echo has $(ls .claude).");
    let mut screen = Screen::run("native", &line, script);
    let shown = screen.expect(".claude/a; apply this change?");
    assert!(shown.contains("+first") && !shown.contains("\x1b[2J"), "{shown}");
    screen.press("n\n");
    assert!(screen.expect(".claude/b; apply this change?").contains("+second"));
    screen.press("y\n");
    screen.expect("has b.");
}

pub fn a_diff_on_a_terminal_is_coloured_and_paged() {
    let line =
        format!("blackwall --snapshot run bash script; PAGER='sed s/^/paged:/' {BLACKWALL} diff");
    Screen::run("native", &line, "echo new >file").expect("paged:\x1b[32m+new");
}

pub fn a_denied_file_that_is_set_aside_at_a_stop_is_not_read_on_going_on() {
    let script = r"cd notes; mkdir objects refs; printf '[core]\nfsmonitor = x\n' >config
        echo ready; read -r; cat HEAD.* && echo over";
    let line =
        "mkdir notes; printf '%s2' hunter >notes/HEAD; blackwall --deny notes/HEAD run bash script";
    for backend in BACKENDS {
        let mut screen = Screen::run(backend, line, script);
        screen.expect("ready");
        screen.press("\x1a");
        screen.expect("notes/HEAD was renamed");
        if backend == "seatbelt" {
            screen.expect("the run is ended");
            screen.expect(PROMPT);
            screen.press("echo status $?\n");
            screen.expect("status 125");
        } else {
            screen.expect(PROMPT);
            screen.press("fg\n\n");
            assert!(!screen.expect("over").contains("hunter2"));
        }
    }
}
