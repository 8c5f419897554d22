//! Running git for Blackwall itself. Git obeys a repository's config, so it runs in a sandbox.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_changes::Draft;
use blackwall_messages::{NOT_CONFINED, say};
use blackwall_plan::{Access, OWN_FOLDER, Plan, Task, find_program};
use blackwall_policy::{self as policy, Git, Network, Policy, Reason, Rule, Setting, Variable};
use blackwall_reports::text::clip;
use blackwall_session::Session;
use blackwall_sys::process;
use rustix::process::WaitOptions;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::Project;

/// A sandbox can write the config in its private home. And with no protocol, no config makes git fetch.
const VARIABLES: [&str; 3] =
    ["GIT_CONFIG_GLOBAL=/dev/null", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_REPLACE_OBJECTS=1"];
const OPTIONS: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];
const TEXT_LIMIT: u64 = 16 << 20;

/// The repository that git is to work in.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// The user's own, in which it can commit.
    Host,
    Draft(&'a Draft),
    /// The git directory at this real path, which it can only read.
    Folder(&'a Path),
}

pub struct Errands<'a> {
    project: &'a Project,
    policy: Policy,
    place: Place<'a>,
    git: PathBuf,
}

impl<'a> Errands<'a> {
    /// Of the user's policy, only the denials count.
    pub(super) fn new(project: &'a Project, users: &Policy, place: Place<'a>) -> Result<Self> {
        let git = find_program(&project.host, "git")
            .context("git is not on PATH")?
            .resolved()
            .real
            .clone();
        let mut policy = Policy { deny: users.deny.clone(), quiet: true, ..Policy::default() };
        let variables = VARIABLES.iter().map(|it| Variable::parse(it.as_ref()).map(Setting::Env));
        let mut settings = variables.collect::<Result<Vec<_>>>()?;
        settings.push(Setting::Net(Network::None));
        settings.push(match place {
            Place::Host => Setting::Git(Git::Commit),
            Place::Draft(draft) => Setting::Draft(policy::Draft::Named(draft.name.clone())),
            Place::Folder(_) => Setting::Git(Git::ReadOnly),
        });
        settings
            .into_iter()
            .for_each(|value| policy.add(Rule { value, origin: Reason::Internal.into() }));
        Ok(Self { project, policy, place, git })
    }

    /// What git prints. `None` if it ends with status 1, which is its answer "no".
    pub fn ask(&self, words: &[&str], input: &str) -> Result<Option<String>> {
        let mut file = self.scratch_file()?;
        file.write_all(input.as_bytes())?;
        let (status, output, complaint) = self.launch(words, file)?;
        ensure!(status <= 1, "git {} failed: {complaint}", words[0]);
        ensure!(
            output.metadata()?.len() <= TEXT_LIMIT,
            "git {} printed more than {} MiB",
            words[0],
            TEXT_LIMIT >> 20
        );
        Ok((status == 0).then(|| std::io::read_to_string(output)).transpose()?)
    }

    /// Git must succeed. Returns a file that holds what it has printed.
    pub fn pipe(&self, words: &[&str], input: File) -> Result<File> {
        let (status, output, complaint) = self.launch(words, input)?;
        ensure!(status == 0, "git {} failed: {complaint}", words[0]);
        Ok(output)
    }

    pub fn tell(&self, words: &[&str], input: &str) -> Result<File> {
        let mut file = self.scratch_file()?;
        file.write_all(input.as_bytes())?;
        self.pipe(words, file)
    }

    fn scratch_file(&self) -> Result<File> {
        let folder = self.project.state.project_folder(&self.project.host.folder);
        tempfile::tempfile_in(&folder)
            .with_context(|| format!("cannot write in {}", folder.display()))
    }

    fn launch(&self, words: &[&str], mut input: File) -> Result<(i32, File, String)> {
        let (mut output, mut errors) = (self.scratch_file()?, self.scratch_file()?);
        input.rewind()?;
        let Some(child) = process::fork()? else {
            let redirected = dup2_stdin(&input).and(dup2_stdout(&output)).and(dup2_stderr(&errors));
            // With no terminal, it leaves the user's alone.
            let status = redirected
                .and(rustix::process::setsid())
                .map_err(Into::into)
                .and_then(|_| self.confined(words));
            process::exit_child(status.map_err(say).unwrap_or(NOT_CONFINED));
        };
        let ended = rustix::process::waitpid(Some(child), WaitOptions::empty())?;
        let status = ended.and_then(|it| it.1.exit_status()).context("git's sandbox was killed")?;
        let mut complaint = Vec::new();
        output.rewind().and(errors.rewind())?;
        errors.take(4096).read_to_end(&mut complaint)?;
        Ok((status, output, clip(String::from_utf8_lossy(&complaint).trim(), 500)))
    }

    fn confined(&self, words: &[&str]) -> Result<u8> {
        let (host, shown) = (&self.project.host, Path::new(OWN_FOLDER).join("repository"));
        let mut command: Vec<OsString> = vec![self.git.clone().into()];
        if let Place::Folder(_) = self.place {
            command.extend(["--git-dir".into(), shown.clone().into()]);
        }
        command.extend(OPTIONS.iter().chain(words).map(Into::into));
        let mut plan = Plan::make(&self.policy, host, &Task::Command(command))?;
        match (self.place, &mut plan.draft) {
            (Place::Draft(draft), Some(drafted)) => drafted.layers = draft.layers(&drafted.tops)?,
            (Place::Folder(source), _) => plan.view.set(
                shown,
                Access::Mapped { source: source.into(), writable: false },
                Reason::Internal.into(),
            ),
            _ => {}
        }
        Session::for_errand(plan, &self.policy, host)?.run()
    }
}
