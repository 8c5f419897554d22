//! `--git commit`: git's own folder is writable, and what git would obey in it is sealed by name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::ResolvedPath;
use blackwall_policy::DEFAULTS;

use super::git::Repository;
use super::{Access, OWN_FOLDER, Planner, Task};

pub struct OpenRepository {
    pub work_tree: PathBuf,
    /// The real paths of its git directory, and of the one that holds its objects.
    pub folder: PathBuf,
    pub common: PathBuf,
    /// Those that it had at the launch, which are sealed.
    pub submodules: BTreeSet<PathBuf>,
}

impl Planner<'_> {
    pub(super) fn open_for_commits(
        &mut self,
        repository: &Repository,
        submodules: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let (folder, common) = (repository.folder.real.clone(), repository.common().real);
        let rule = self.policy.git.as_ref().filter(|_| self.policy.may_commit());
        let Some(rule) = rule.filter(|_| self.may_open(repository, &common)) else { return Ok(()) };
        let mut newly = vec![common.clone(), folder.clone()];
        newly.dedup();
        newly.retain(|it| !self.is_open_for_commits(it));
        // With a worktree's objects, the main work tree's index is open too.
        let main = common.parent().and_then(Repository::at).filter(|it| it.folder.real == common);
        if let Some(main) = main.filter(|_| newly.len() == 2) {
            let (submodules, folder) = (self.submodules(&main, &common)?, common.clone());
            self.plan.open_repositories.push(OpenRepository {
                work_tree: main.work_tree,
                folder,
                common: common.clone(),
                submodules,
            });
        }
        let (work_tree, submodules) = (repository.work_tree.clone(), submodules.clone());
        self.plan.open_repositories.push(OpenRepository {
            work_tree,
            folder,
            common: common.clone(),
            submodules,
        });
        for opened in newly {
            let in_grant = opened.parent().is_some_and(|parent| self.plan.view.is_writable(parent));
            if !opened.ancestors().any(|above| self.plan.writable_grants.contains(above)) {
                self.plan.writable_grants.insert(opened.clone());
            }
            self.plan.view.set(
                &opened,
                if in_grant { Access::Pinned } else { Access::Write },
                rule.origin.clone(),
            );
            // Of a worktree's own folder, git looks only at these.
            let of_worktree = ["commondir", "gitdir", "modules"].map(PathBuf::from);
            for name in if opened == common { &DEFAULTS.git_seals[..] } else { &of_worktree } {
                self.seal(&ResolvedPath::under(&opened, name));
            }
        }
        Ok(())
    }

    /// A pointer in the project may be forged, and must not make anything else writable.
    fn may_open(&self, repository: &Repository, common: &Path) -> bool {
        let (view, folder) = (&self.plan.view, &repository.folder.real);
        let is_projects = self.plan.project.starts_with(&repository.work_tree);
        let plain = *folder == repository.work_tree.join(".git") && folder == common;
        let belongs = || {
            is_projects
                || self.plan.open_repositories.iter().any(|it| folder.starts_with(&it.common))
        };
        let in_other_seal = common.iter().any(|name| name != ".git" && DEFAULTS.protects(name));
        let narrowed = view
            .governing(folder)
            .is_some_and(|rule| rule.value == Access::Read && rule.origin.is_asked_for());
        (is_projects || view.is_writable(&repository.work_tree))
            && (plain || repository.vouched_for() == Some(common) && belongs() && !in_other_seal)
            && view.shows(folder)
            && common.join("config").is_file()
            && !narrowed
            && !self.is_lifted(folder)
    }

    pub(super) fn is_open_for_commits(&self, path: &Path) -> bool {
        self.plan.open_repositories.iter().any(|open| open.folder == path || open.common == path)
    }

    /// Git gives up half way through `switch --track` if it cannot save its config.
    pub(super) fn draft_git_config(&mut self, common: &Path) {
        let config = common.join("config");
        let sealed = self.plan.view.at(&config).filter(|rule| rule.value == Access::Sealed);
        let Some(origin) =
            sealed.filter(|_| self.is_open_for_commits(common)).map(|it| it.origin.clone())
        else {
            return;
        };
        let drafts = Path::new(OWN_FOLDER).join("drafts");
        let draft = drafts.join(format!("config-{}", self.plan.open_repositories.len()));
        self.plan.view.set(drafts, Access::Scratch, origin.clone());
        self.plan.view.set(config, Access::Shadowed(draft), origin);
    }

    /// What git must not take for the user's, lest `git stash -u` fail to remove it.
    pub(super) fn placeholders_to_ignore(&self, repository: &Repository) -> String {
        let within = self.plan.project.strip_prefix(&repository.work_tree).unwrap_or("".as_ref());
        let names = DEFAULTS.project_seals.iter().filter(|name| {
            let path = self.plan.project.join(name);
            path.symlink_metadata().is_err() || blackwall_store::placeholder::stands_at(&path)
        });
        let line =
            |name| Path::new("/").join(within).join(name).to_string_lossy().replace('\n', "?");
        names.map(|name| glob::Pattern::escape(&line(name)) + "/\n").collect()
    }

    pub(super) fn note_commits(&mut self, repository: Option<&Repository>, task: &Task) {
        let sealed = !self.plan.view.is_writable(&self.plan.project.join(".git"));
        // A plain command seldom wants a repository, and its stderr is its own.
        let may_want_one = match task {
            Task::Command(words) => words.iter().any(|word| {
                word.to_string_lossy().split(' ').any(|it| it == "init" || it == "clone")
            }),
            _ => self.policy.first_launch.is_some() && self.plan.is_fresh,
        };
        let note = match repository {
            None if sealed && (may_want_one || self.policy.may_commit()) => {
                "there is no repository here, and none can be made inside; run `git init` outside"
            }
            Some(_)
                if sealed && self.policy.git.is_none() && self.policy.first_launch.is_some() =>
            {
                "commits are off; `blackwall allow --git commit` turns them on for this project"
            }
            _ => return,
        };
        self.note(note.to_owned());
    }
}
