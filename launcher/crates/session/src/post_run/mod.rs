//! The checks after a run, for what no mount can stop. They also run when the command is stopped.
//!
//! Nothing is ever deleted here, since the user may have made it during the run. What git would act on
//! is renamed, and the message has the command that puts it back.

mod agent_settings;
mod folders;
mod git_directory;
mod repositories;
mod scan;
mod set_aside;
mod since;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_messages::say;
use blackwall_paths::{Host, ResolvedPath, within};
use blackwall_plan::git::{Repository, has_repository, looks_bare};
use blackwall_plan::{Access, OpenRepository, Plan, Task};
use blackwall_store::{State, Writes};
pub use folders::WritableFolders;
use git_directory::GitDirectory;
use repositories::{Found, Judge, Verdict};
use scan::Scan;
pub use set_aside::Move;
use since::Since;

/// How many names are looked at in one place, and how many finds are listed.
const BUDGET: usize = 5_000_000;
const LISTED: usize = 20;

/// How things stood when the sandbox last began to run.
pub struct Checks {
    since: Since,
    /// Whether the scan may pass over folders in which no name has changed.
    is_quick: bool,
    folders: WritableFolders,
    /// The writable folders in which git, started in the project, would look for a repository.
    searched_by_git: Vec<PathBuf>,
    git_directories: Vec<GitDirectory>,
    /// The agents' settings that must not appear.
    absent_settings: Vec<PathBuf>,
    /// The protected names that had no seal.
    unsealed: BTreeSet<PathBuf>,
    /// The `.git` of each worktree that was made inside, and that a stop has left for the end to judge.
    new_worktrees: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Stop,
    End,
}

impl Checks {
    pub fn before(plan: &Plan, task: &Task) -> Self {
        let mut checks = Self {
            since: Since::now(),
            is_quick: matches!(task, Task::Command(_)) && plan.open_repositories.is_empty(),
            folders: WritableFolders::default(),
            searched_by_git: Vec::new(),
            git_directories: Vec::new(),
            absent_settings: Vec::new(),
            unsealed: BTreeSet::new(),
            new_worktrees: BTreeSet::new(),
        };
        checks.start_again(plan);
        checks
    }

    pub fn start_again(&mut self, plan: &Plan) {
        self.folders = WritableFolders::of(plan);
        // A repository that can be committed to can be broken, and git then looks past it.
        let open = plan.open_repositories.iter().map(|open| open.work_tree.as_path());
        let above = plan.project.ancestors();
        let above =
            above.take_while(|it| !plan.open_repositories.is_empty() || !has_repository(it));
        let searched = above.chain(open).filter(|it| plan.view.is_writable(it) && !looks_bare(it));
        self.searched_by_git = searched.map(Path::to_owned).collect();
        self.git_directories = GitDirectory::all(plan);
        self.absent_settings = agent_settings::absent(plan);
        self.since = Since::now();
    }

    /// The host has removed the repository at this path.
    pub fn forget(&mut self, git: &Path) {
        self.git_directories.retain(|directory| !directory.is_in(git));
    }

    /// Returns the moves that disarmed repositories. Only those may take along what was there before the run.
    pub fn run(&mut self, plan: &Plan, host: &Host, occasion: Occasion) -> Vec<Move> {
        self.folders.reopen();
        let mut moves = Vec::new();
        for folder in self.searched_by_git.iter().filter(|folder| looks_bare(folder)) {
            moves.extend(repositories::disarm_bare(folder));
        }
        for path in
            plan.view.paths(|it| *it == Access::Absent).filter(|it| it.symlink_metadata().is_ok())
        {
            set_aside::set_aside(
                path,
                "a file appeared during the run that would lead git to another repository",
            );
        }
        moves.extend(self.git_directories.iter().flat_map(|directory| directory.disarm(plan)));
        agent_settings::set_aside_new(&self.absent_settings, plan, self.since);

        let (mut scan, writes) = (Scan::of(plan, self.since, self.is_quick), Writes::of(host));
        self.defer_new_worktrees(&mut scan, plan, occasion);
        let recorded = self.disarm_repositories(&scan, plan, host, &writes, &mut moves);
        let names = scan.protected.iter().filter(|name| name.symlink_metadata().is_ok());
        let names: Vec<_> =
            names.filter(|name| !writes.state().is_blank_placeholder(name)).collect();
        let names = set_aside_links_to_the_project(names, plan, self.since);
        let changed = names.iter().copied().filter(|name| self.since.changed_within(name));
        report(plan, changed.chain(&scan.unsearched).collect());
        if !scan.is_complete {
            say(
                "the writable folders are too large to search whole for new repositories and settings",
            );
        }
        self.unsealed.extend(names.into_iter().cloned());
        if let Err(error) = recorded.and(self.remember(plan, writes.state())) {
            say(error.context("the next launch may not seal what appeared during this run"));
        }
        moves
    }

    /// Until the run ends, such a worktree points at nothing on the host, in a folder that is sealed.
    fn defer_new_worktrees(&mut self, scan: &mut Scan, plan: &Plan, occasion: Occasion) {
        let is_waiting = |git: &Path| {
            let record = git.parent().and_then(Repository::claimed_at).map(|it| it.folder);
            let is_in_copy = |it: &OpenRepository, record: &Path| {
                record.parent() == Some(&it.common.join("worktrees"))
            };
            record.is_some_and(|record| {
                !record.exists()
                    && record.links.is_empty()
                    && plan.view.governing(&record.real).is_some_and(|it| it.value == Access::Held)
                    && plan.open_repositories.iter().any(|it| is_in_copy(it, &record.real))
            })
        };
        if occasion == Occasion::Stop {
            let waiting = scan.repositories.extract_if(.., |it| is_waiting(it.name()));
            return self.new_worktrees.extend(waiting.map(|it| it.name().to_owned()));
        }
        for git in self.new_worktrees.iter().filter(|it| is_waiting(it)) {
            scan.repositories.retain(|it| it.name() != git);
            repositories::disarm(&Found::WorkTree(git.clone()));
        }
    }

    /// Returns an error if one that is left could not be remembered.
    fn disarm_repositories(
        &self,
        scan: &Scan,
        plan: &Plan,
        host: &Host,
        writes: &Writes,
        moves: &mut Vec<Move>,
    ) -> Result<()> {
        let found = &scan.repositories;
        if found.is_empty() {
            return Ok(());
        }
        let protected: BTreeSet<_> = scan.protected.iter().cloned().collect();
        let judge = Judge::new(plan, host, writes, self.since);
        let verdict = |found| judge.verdict(found).unwrap_or(Verdict::CouldRunAProgram);
        let mut recorded = Ok(());
        // Renaming one changes the paths of those in it, so all are judged first, and the outer go last.
        for (found, verdict) in found.iter().map(|it| (it, verdict(it))).rev().collect::<Vec<_>>() {
            match verdict {
                Verdict::Users => {}
                Verdict::Harmless => {
                    let top = found.name().parent().unwrap_or(found.name());
                    // One of the user's that the launch's search missed must be sealed from now on.
                    let is_its_own = self.since.was_born(found.name())
                        || writes.state().recall_new_repository(found.name()).is_some();
                    let names = within(&protected, top).filter(|_| is_its_own);
                    let names: Vec<_> = names.map(PathBuf::as_path).collect();
                    recorded =
                        recorded.and(writes.state().record_new_repository(found.name(), &names))
                }
                Verdict::CouldRunAProgram => moves.extend(repositories::disarm(found)),
            }
        }
        recorded
    }

    fn remember(&self, plan: &Plan, state: &State) -> Result<()> {
        for grant in plan.writable_grants.iter().filter(|_| !self.unsealed.is_empty()) {
            let names = state.nested_seals(grant)?.union(&self.unsealed).cloned().collect();
            state.record_nested_seals(grant, &names)?;
        }
        Ok(())
    }
}

/// The next launch seals what a protected name links to, and must not find the whole project there.
/// Returns the names that are left.
fn set_aside_links_to_the_project<'a>(
    mut names: Vec<&'a PathBuf>,
    plan: &Plan,
    since: Since,
) -> Vec<&'a PathBuf> {
    let is_such = |name: &mut &PathBuf| {
        name.is_symlink()
            && since.changed(name)
            && plan.project.starts_with(ResolvedPath::of(name).real)
    };
    for link in names.extract_if(.., is_such) {
        set_aside::set_aside(
            link,
            "a link with a protected name would have the whole project sealed",
        );
    }
    names
}

fn report(plan: &Plan, found: Vec<&PathBuf>) {
    if found.is_empty() {
        return;
    }
    say(
        "these appeared or changed during the run, and can make git, an agent or an editor run a program; look at them first:",
    );
    for path in found.iter().take(LISTED) {
        say(format_args!("  {}", path.strip_prefix(&plan.project).unwrap_or(path).display()));
    }
    if found.len() > LISTED {
        say(format_args!("  and {} more", found.len() - LISTED));
    }
}
