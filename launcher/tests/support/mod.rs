//! A scratch home with a project in it, so that no test comes near the real one.

// Each test program uses a part of this.
#![allow(dead_code)]

pub mod conditions;
#[cfg_attr(target_os = "linux", path = "kernel/linux.rs")]
#[cfg_attr(target_os = "macos", path = "kernel/macos.rs")]
pub mod kernel;
pub mod mac;
pub mod machine;
pub mod network;
pub mod policy_model;
pub mod registry;
pub mod runner;
pub mod servers;
mod start;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use assert_cmd::assert::{Assert, OutputAssertExt};

pub const BLACKWALL: &str = env!("CARGO_BIN_EXE_blackwall");
pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct Scratch {
    pub home: PathBuf,
    pub project: PathBuf,
    folder: tempfile::TempDir,
}

impl Drop for Scratch {
    /// Overlays and some package caches leave folders that their owner must open before removing them.
    fn drop(&mut self) {
        drop(blackwall_paths::files::remove_all(self.folder.path()));
    }
}

impl Scratch {
    pub fn new() -> Self {
        start::normalise();
        let folder =
            tempfile::Builder::new().prefix("blackwall-test-").tempdir_in("/var/tmp").unwrap();
        let home = folder.path().canonicalize().unwrap().join("home");
        let project = home.join("project");
        fs::create_dir_all(&project).unwrap();
        Self { home, project, folder }
    }

    pub fn with_repository() -> Self {
        let scratch = Self::new();
        scratch.write(
            ".gitconfig",
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n",
        );
        scratch.on_host("git init -q").success();
        scratch
    }

    /// A program, to be started in the project with a clean environment.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.project).env_clear().stdin(Stdio::null());
        command
            .env("HOME", &self.home)
            .env("PATH", format!("{}/bin:{SYSTEM_PATH}", self.home.display()));
        command
    }

    pub fn blackwall(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(BLACKWALL);
        command.args(arguments);
        command
    }

    pub fn confined(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.command(self.launcher());
        command.args(flags).args(["run", "--", "sh", "-c", script]);
        command
    }

    pub fn on_host(&self, script: &str) -> Assert {
        self.command("sh").args(["-c", script]).assert()
    }

    /// What a command of Blackwall's prints, which must succeed.
    pub fn printed(&self, arguments: &[&str]) -> String {
        String::from_utf8_lossy(&self.blackwall(arguments).assert().success().get_output().stdout)
            .into_owned()
    }

    /// Writes a file, by its path from the home.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn write_program(&self, path: &str, script: &str) {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A file cannot be run while it is open for writing, and another test's fork could keep ours open.
        let mut writer = Command::new("/bin/sh");
        writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$0" >"$1""#, script]).arg(&path);
        assert!(writer.status().unwrap().success());
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Puts a `blackwall` on `PATH` that uses this back end, and returns its path.
    pub fn install(&self, backend: &str) -> PathBuf {
        let words = match backend {
            "seatbelt" => format!("{:?}", self.blackwall_for_mac()),
            _ => format!("{BLACKWALL:?} --backend {backend}"),
        };
        self.write_program("bin/blackwall", &format!(r#"exec {words} "$@""#));
        self.home.join("bin/blackwall")
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home.join(path)).unwrap()
    }

    /// The folder in which Blackwall keeps the state of the one project that it has seen.
    pub fn project_state(&self) -> PathBuf {
        let projects = self.home.join(".local/state/blackwall/v1/projects");
        projects.read_dir().unwrap().next().unwrap().unwrap().path()
    }

    /// The names, modes, contents and links below a folder of the home, apart from git's own.
    pub fn picture(&self, folder: &str) -> String {
        let find = "find . -mindepth 1 -name .git -prune -o";
        let list = format!(
            "cd ~/{folder} && {find} -printf '%p %y %m %l\\n' -type f -exec cksum {{}} + | sort"
        );
        String::from_utf8_lossy(&self.on_host(&list).success().get_output().stdout).into_owned()
    }

    pub fn project_names(&self) -> Vec<String> {
        let names = self.project.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.map(|name| name.to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }
}

/// A sandbox that runs each line that it is sent, until its input closes.
pub struct Session {
    pub child: Child,
    output: BufReader<std::process::ChildStdout>,
}

impl Session {
    pub fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        let mut command =
            scratch.confined(flags, r#"while read -r line; do (eval "$line") >&2; echo $?; done"#);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut session = Self { child, output };
        assert!(session.succeeds("true"));
        session
    }

    pub fn succeeds(&mut self, line: &str) -> bool {
        use std::io::Write;
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        let mut status = String::new();
        self.output.read_line(&mut status).unwrap();
        assert!(!status.is_empty(), "the sandbox has ended");
        status == "0\n"
    }

    /// Sends the launcher SIGKILL, and returns once nothing of the run is left.
    pub fn kill(mut self) {
        kernel::kill_launcher(&mut self.child);
        self.end().failure();
    }

    pub fn end(self) -> Assert {
        self.child.wait_with_output().unwrap().assert()
    }
}

/// Waits for something that is bound to happen. The limit only keeps a failure from hanging.
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
