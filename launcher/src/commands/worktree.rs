//! An agent's `--worktree`. No sandbox may make a worktree, since git obeys its files later.
//!
//! So Blackwall makes it first, and the worktree is then the project, with every seal. Git checks
//! the files out in a sandbox of its own, and Blackwall itself writes the few that point git there.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use blackwall_messages::say;
use blackwall_paths::files::{read_real, save};
use blackwall_paths::{Host, ResolvedPath};
use blackwall_plan::find_program;
use blackwall_plan::git::Repository;
use blackwall_policy::agent::Profile;
use blackwall_policy::{Policy, Rule};
use blackwall_session::register_worktree;

/// It is given git, the branch and the folder. A branch that exists is checked out as it is.
const CHECK_OUT: &str = r#"git() { "$0" -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.splitIndex=false "$@"; }
git show-ref --quiet --verify "refs/heads/$1" || git branch --no-track "$1" HEAD || exit
GIT_INDEX_FILE=$2/.blackwall-index git --work-tree="$2" read-tree -u --reset "refs/heads/$1""#;
const INDEX_LIMIT: u64 = 1 << 30;

pub struct Worktree {
    pub path: PathBuf,
    name: String,
    /// The option that takes its name, if the agent has one.
    flag: Option<&'static str>,
    /// The real path of the repository's git directory.
    git: PathBuf,
}

impl Worktree {
    /// Takes the option out of `arguments`.
    pub fn asked_for(
        profile: &'static Profile,
        arguments: &mut Vec<OsString>,
        host: &Host,
    ) -> Result<Option<Self>> {
        let Some(option) = &profile.arguments.worktree else { return Ok(None) };
        let words = arguments.iter().map(|it| it.to_string_lossy()).take_while(|it| it != "--");
        let found = words.enumerate().find_map(|(index, word)| {
            let (flag, name) =
                word.split_once('=').map_or((&*word, None), |(a, b)| (a, Some(b.to_owned())));
            option.flags.iter().find(|it| *it == flag).map(|flag| (index, flag, name))
        });
        let Some((index, flag, mut name)) = found else { return Ok(None) };
        arguments.remove(index);
        let is_name =
            |word: &OsString| option.takes_name && !word.as_encoded_bytes().starts_with(b"-");
        if name.is_none() && arguments.get(index).is_some_and(is_name) {
            name = Some(arguments.remove(index).display().to_string());
        }
        let made_up =
            || getrandom::u32().map(|it| format!("run-{it:08x}")).map_err(anyhow::Error::msg);
        let name = name.map_or_else(made_up, Ok)?;
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
        ensure!(
            name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain),
            "a worktree's name takes letters, digits, dots and dashes, and `{name}` is none"
        );

        let git = host.folder.join(".git");
        ensure!(
            Repository::at(&host.folder).is_some_and(|it| it.common().real == git),
            "{flag} needs the top of a repository's main work tree; start there"
        );
        let path = host.folder.join(&option.folder).join(&name);
        for path in [&path, &git.join("worktrees")] {
            ensure!(
                ResolvedPath::of(path).links.is_empty(),
                "{} leads through a link, so no worktree is made there",
                path.display()
            );
        }
        Ok(Some(Self { path, name, flag: option.takes_name.then_some(flag), git }))
    }

    pub fn exists(&self) -> bool {
        Repository::at(&self.path).is_some_and(|it| it.confirmed_folder() == Some(&self.git))
    }

    /// The agent's arguments that lead to this worktree again.
    pub fn arguments(&self) -> Option<[OsString; 2]> {
        Some([self.flag?.into(), self.name.clone().into()])
    }

    /// Does nothing if it exists.
    pub fn make(&self, host: &Host) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        let (branch, own) =
            (format!("worktree-{}", self.name), self.git.join("worktrees").join(&self.name));
        for path in [&self.path, &own] {
            ensure!(
                path.symlink_metadata().is_err(),
                "{} is in the way of the worktree; choose another name",
                path.display()
            );
        }
        let absent: Vec<_> = self.path.ancestors().take_while(|it| !it.exists()).collect();
        fs::create_dir_all(&self.path)
            .with_context(|| format!("cannot make {}", self.path.display()))?;
        if let Err(error) = self.check_out(&branch, host) {
            let _ = fs::remove_dir_all(&self.path);
            absent.iter().for_each(|it| drop(fs::remove_dir(it)));
            return Err(error.context("cannot check the worktree out"));
        }
        let index = self.path.join(".blackwall-index");
        let head = format!("ref: refs/heads/{branch}");
        register_worktree(&own, &self.path, &head, &read_real(&index, INDEX_LIMIT)?)?;
        fs::remove_file(index)?;
        // Otherwise `git add -A` in the main work tree would take the worktree for a submodule.
        if absent.len() > 1 {
            save(&self.path.with_file_name(".gitignore"), b"*\n", 0o644)?;
        }
        say(format_args!(
            "made the worktree {0} on the branch {branch}; `git worktree remove {0}` removes it",
            host.quoted(&self.path)
        ));
        Ok(())
    }

    fn check_out(&self, branch: &str, host: &Host) -> Result<()> {
        let git = find_program(host, "git").context("git is not on PATH")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["-q", "--net", "none", "--git", "commit", "-w"]).arg(&self.path);
        command
            .args(["run", "--", "/bin/sh", "-c", CHECK_OUT])
            .arg(&git.resolved().real)
            .arg(branch)
            .arg(&self.path);
        // It would list the repository's own protected names as new.
        let output = command.stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }

    /// Makes it the project. A grant keeps its meaning, and a denial holds in both work trees.
    pub fn enter(self, host: &mut Host, policy: &mut Policy) {
        let from_here = |rule: &Rule<PathBuf>| match rule.value.starts_with("~") {
            true => rule.clone(),
            false => Rule { value: host.folder.join(&rule.value), origin: rule.origin.clone() },
        };
        let is_in_project = |rule: &Rule<PathBuf>| {
            rule.value.is_relative() && host.resolve(&rule.value).real.starts_with(&host.folder)
        };
        for rules in [&mut policy.read, &mut policy.write, &mut policy.private, &mut policy.sockets]
        {
            let has_twin =
                |rule: &Rule<PathBuf>| is_in_project(rule) && self.path.join(&rule.value).exists();
            rules.iter_mut().filter(|it| !has_twin(it)).for_each(|rule| *rule = from_here(rule));
        }
        for rules in [&mut policy.deny, &mut policy.deny_write] {
            let (inside, outside): (Vec<_>, Vec<_>) = rules.drain(..).partition(is_in_project);
            let twin = |rule: &Rule<PathBuf>| {
                let real = host.resolve(&rule.value).real;
                Some(Rule {
                    value: self.path.join(real.strip_prefix(&host.folder).ok()?),
                    origin: rule.origin.clone(),
                })
            };
            rules.extend(
                inside
                    .iter()
                    .chain(&outside)
                    .map(from_here)
                    .chain(outside.iter().filter_map(twin))
                    .chain(inside.clone()),
            );
        }
        policy.files.iter_mut().for_each(|file| *file = host.folder.join(&file));
        host.variables.insert("PWD".into(), self.path.clone().into());
        host.folder = self.path;
    }
}
