//! Where git keeps a project's history, and what it would run. Git itself is never started.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_paths::{End, Host, ResolvedPath};
use blackwall_policy::Origin;

use super::Planner;
use super::git_config::{self, values};
use super::seals::BUILD_FOLDERS;

pub struct Repository {
    pub work_tree: PathBuf,
    /// The git directory, as `.git` claims it.
    pub folder: ResolvedPath,
}

pub fn has_repository(folder: &Path) -> bool {
    Repository::at(folder).is_some()
}

/// The project, and the folders above it as far as the top of its repository.
pub fn up_to_work_tree(host: &Host) -> Vec<&Path> {
    let folders: Vec<_> =
        host.folder.ancestors().take_while(|it| !host.is_home_or_above(it)).collect();
    let top = folders.iter().position(|folder| has_repository(folder)).unwrap_or(0);
    folders.into_iter().take(top + 1).collect()
}

/// Whether git, started in `folder`, might take the folder itself for a git directory.
pub fn looks_bare(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata();
    has("HEAD").is_ok_and(|head| !head.is_dir())
        && (has("refs").is_ok() || has("commondir").is_ok())
}

impl Repository {
    pub fn at(work_tree: &Path) -> Option<Self> {
        let mut folder = ResolvedPath::under(work_tree, ".git".as_ref());
        if folder.end == End::File {
            let pointer = read_pointer(&folder.real)?;
            let path = pointer.as_os_str().as_bytes().strip_prefix(b"gitdir: ")?;
            folder = ResolvedPath::under(work_tree, OsStr::from_bytes(path).as_ref());
        }
        // One that a sandbox has broken will be mended, and its config obeyed again.
        (looks_bare(&folder.real) || folder.real.join("config").is_file())
            .then(|| Self { work_tree: work_tree.to_owned(), folder })
    }

    /// The folder that holds the objects, hooks and config, as the git directory claims it.
    pub fn common(&self) -> ResolvedPath {
        let pointer = read_pointer(&self.folder.real.join("commondir"));
        pointer.map_or_else(
            || self.folder.clone(),
            |path| ResolvedPath::under(&self.folder.real, &path),
        )
    }

    /// The folder to make readable, if the git directory points back at this work tree.
    pub fn vouched_for(&self) -> Option<&Path> {
        let folder = &self.folder.real;
        let leads_to = |path: &Path, end: &Path| ResolvedPath::under(folder, path).real == end;
        if let Some(back) = read_pointer(&folder.join("gitdir")) {
            let common =
                folder.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
            return (leads_to(&back, &self.work_tree.join(".git")) && looks_bare(common))
                .then_some(common);
        }
        let config = git_config::load(&folder.join("config")).ok()??;
        leads_to(values(&config, "core", "worktree").last()?, &self.work_tree).then_some(folder)
    }
}

fn read_pointer(path: &Path) -> Option<PathBuf> {
    let contents = read_real(path, SETTINGS_LIMIT).ok()?;
    Some(OsStr::from_bytes(contents.trim_ascii_end()).into())
}

impl Planner<'_> {
    /// Makes the project's repository readable, wherever that is.
    pub(super) fn grant_repository(&mut self) -> Option<Repository> {
        let repository = self.host.folder.ancestors().find_map(Repository::at)?;
        let work_tree = &repository.work_tree;
        let own =
            work_tree.join(".git").symlink_metadata().is_ok_and(|git| git.uid() == self.host.uid);
        if own && !self.host.is_home_or_above(work_tree) {
            let origin = Origin::Default("the project's repository");
            self.offer(&ResolvedPath::of(work_tree), origin.clone());
            if let Some(folder) = repository.vouched_for() {
                self.offer(&ResolvedPath::of(folder), origin.clone());
                self.show_links(&repository.folder, &origin);
            } else if !self.plan.view.shows(&repository.folder.real) {
                self.note(format!(
                    "git's files in {} stay hidden, as nothing there points back here; if they are this project's, add -r",
                    repository.folder.real.display()
                ));
            }
        }
        Some(repository)
    }

    /// Seals a repository's git directory, hooks and included files, and those of its submodules.
    pub(super) fn seal_git(&mut self, repository: Option<&Repository>) -> Result<()> {
        let Some(repository) = repository else { return Ok(()) };
        let work_tree = &repository.work_tree;
        if !self.searched.insert(work_tree.join(".git")) {
            return Ok(());
        }
        let common = repository.common();
        let submodules = self.submodules(repository, &common.real)?;
        self.open_for_commits(repository, &submodules)?;
        self.seal(&repository.folder);
        self.seal(&common);
        self.seal_with_links(&ResolvedPath::under(&common.real, "hooks".as_ref()));

        let own = [&common.real, &repository.folder.real].map(|it| it.join("config.worktree"));
        let files = own.into_iter().chain([common.real.join("config")]).collect();
        self.seal_git_config(files, Some(work_tree))?;
        self.draft_git_config(&common.real);
        for path in submodules {
            let module = ResolvedPath::under(work_tree, &path);
            if module.real.starts_with(work_tree) {
                self.seal(&ResolvedPath::under(work_tree, &path.join(".git")));
                self.seal_git(Repository::at(&module.real).as_ref())?;
            }
        }
        Ok(())
    }

    /// Seals these files and the user's own, what they include, and the programs that they name.
    pub(super) fn seal_git_config(
        &mut self,
        mut files: Vec<PathBuf>,
        work_tree: Option<&Path>,
    ) -> Result<()> {
        files.extend(self.user_git_files());
        files.push(self.host.path_in("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into()));
        let base = work_tree.unwrap_or(Path::new("/"));
        for (route, config) in git_config::with_includes(self.host, files)? {
            self.seal(&route);
            let Some(config) = config else { continue };
            for hooks in values(&config, "core", "hooksPath") {
                // Husky's hooks are in `.husky/_`, and run their namesakes one folder up.
                let above = hooks.parent().filter(|above| hooks.ends_with("_") && *above != "");
                self.seal_with_links(&self.host.resolve_from(base, above.unwrap_or(&hooks)));
            }
            for template in values(&config, "init", "templateDir") {
                self.seal_with_links(&self.host.resolve_from(base, &template));
            }
            for word in git_config::words_of_commands(&config) {
                let built = word.iter().any(|part| BUILD_FOLDERS.iter().any(|it| part == *it));
                let program = self.host.resolve_from(base, &word);
                if program.end == End::File && !built {
                    self.seal(&program);
                }
            }
        }
        Ok(())
    }
}
