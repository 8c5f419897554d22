//! What stays closed within the grants: files that something outside obeys later, and denials.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::{End, ResolvedPath, walk};
use blackwall_policy::agent::Profile;
use blackwall_policy::{DEFAULTS, Origin};

use super::git::Repository;
use super::{Access, Planner};

/// How many names are looked at in a writable grant: when it is first granted, and at each launch.
const FIRST_BUDGET: usize = 50_000;
const GRANT_BUDGET: usize = 600;
/// The same for a sealed folder.
const SEAL_BUDGET: usize = 500;
pub use blackwall_paths::BUILD_FOLDERS;

const RUNS_LATER: Origin = Origin::Default("runs later, outside");

impl Planner<'_> {
    /// Keeps what `route` leads to from being changed, and the route from being bent.
    pub(super) fn seal(&mut self, route: &ResolvedPath) {
        if self.is_lifted(&route.real) {
            return;
        }
        self.pin(route);
        if self.plan.view.is_writable(&route.real) && !self.is_open_for_commits(&route.real) {
            if route.real == self.plan.project {
                self.note(
                    "the project is read-only, as something outside obeys it; `-w .` opens it"
                        .into(),
                );
            }
            self.plan.view.set(&route.real, Access::Sealed, RUNS_LATER);
            let inside = self
                .named_writable
                .range(route.real.clone()..)
                .take_while(|named| named.starts_with(&route.real));
            for named in inside.filter(|named| named.exists()) {
                self.plan.view.set(named, Access::Write, Origin::Flag("-w".into()));
            }
        }
    }

    /// Whether the policy names `path` as writable, or names the git directory that holds it.
    pub(super) fn is_lifted(&self, path: &Path) -> bool {
        let git = path.ancestors().filter(|above| above.ends_with(".git"));
        git.chain([path]).any(|named| self.named_writable.contains(named))
    }

    pub(super) fn pin(&mut self, route: &ResolvedPath) {
        for path in route.links.iter().map(|link| &link.at).chain(&route.detours) {
            let free =
                self.plan.view.at(path).is_none_or(|rule| matches!(rule.value, Access::Link(_)));
            if free && path.parent().is_some_and(|parent| self.plan.view.is_writable(parent)) {
                self.plan.view.set(
                    path,
                    Access::Pinned,
                    Origin::Default("leads to a protected path"),
                );
            }
        }
    }

    /// Seals a path, and if it is a folder, whatever the links in it lead to.
    pub(super) fn seal_with_links(&mut self, route: &ResolvedPath) {
        self.seal(route);
        let lifted = self.is_lifted(&route.real);
        if route.end != End::Folder || lifted || !self.searched.insert(route.real.clone()) {
            return;
        }
        let mut links = Vec::new();
        walk(&route.real, SEAL_BUDGET, |folder, name, kind| {
            links.extend(kind.is_symlink().then(|| folder.join(name)));
            // An agent keeps whole checkouts there, whose links are no settings.
            name != "worktrees"
        });
        for link in links {
            self.seal(&ResolvedPath::of(&link));
        }
    }

    pub(super) fn seal_project(&mut self, repository: Option<&Repository>) -> Result<()> {
        let grants: Vec<_> =
            self.plan.view.paths(|access| *access == Access::Write).map(Path::to_owned).collect();
        // An agent started in the project reads its settings from every folder above, too.
        let mut folders: BTreeSet<_> = self.plan.project.ancestors().map(Path::to_owned).collect();
        folders.retain(|folder| {
            self.plan.view.is_writable(folder) && !self.host.is_home_or_above(folder)
        });
        folders.extend(grants.iter().filter(|grant| super::has_repository(grant)).cloned());
        let mut names: BTreeSet<_> = folders
            .iter()
            .flat_map(|folder| DEFAULTS.project_seals.iter().map(|name| folder.join(name)))
            .collect();
        // However full the folder is, the search must not miss these.
        let rarer = folders
            .iter()
            .flat_map(|folder| DEFAULTS.sealed_if_present.iter().map(|name| folder.join(name)));
        names.extend(rarer.filter(|name| name.symlink_metadata().is_ok()));
        // The project's own repository comes first: those inside it may keep their files there.
        match repository {
            Some(_) => self.seal_git(repository)?,
            None => self.seal_git_config(Vec::new(), None)?,
        }
        let mut found = self.recall();
        // Remembered like a protected name, a file is safe from launches that do not name it too.
        for route in self.policy.files.iter().map(|file| self.host.resolve(file)) {
            self.seal(&route);
            found.insert(route.real);
        }
        for grant in grants.iter().chain(&self.named_writable.clone()).collect::<BTreeSet<_>>() {
            found.extend(self.search(grant));
        }
        self.plan.nested_seals = found.difference(&names).cloned().collect();
        names.extend(found);
        for name in names {
            let (Some(folder), Some(last)) = (name.parent(), name.file_name()) else { continue };
            let route = ResolvedPath::under(folder, last.as_ref());
            if last == ".git" {
                self.seal(&route);
                self.seal_git(Repository::at(folder).as_ref())?;
            } else {
                self.seal_with_links(&route);
            }
        }
        Ok(())
    }

    /// The protected names that earlier runs found, which no number of new files can bury.
    fn recall(&self) -> BTreeSet<PathBuf> {
        let mut names = self.state.nested_seals(&self.plan.writable_grants);
        names.retain(|name| {
            let folder = ResolvedPath::of(name.parent().unwrap_or(name));
            let unreachable = name.symlink_metadata().err().map(|error| error.kind());
            folder.links.is_empty()
                && unreachable.is_none_or(|why| why == ErrorKind::PermissionDenied)
        });
        names
    }

    /// The protected names that exist near the top of a writable grant.
    fn search(&mut self, grant: &Path) -> Vec<PathBuf> {
        let mut found = Vec::new();
        if grant.file_name().is_some_and(|name| DEFAULTS.protects(name)) {
            return found;
        }
        let known = grant.ancestors().any(|above| {
            self.plan.writable_grants.contains(above) && self.state.was_writable(above)
        });
        let walked =
            walk(grant, if known { GRANT_BUDGET } else { FIRST_BUDGET }, |folder, name, _| {
                let protected = DEFAULTS.protects(name);
                found.extend(protected.then(|| folder.join(name)));
                !protected && !BUILD_FOLDERS.iter().any(|folder| name == *folder)
            });
        // A sandbox could close a folder to hide what is in it, and open it at the next launch.
        for folder in walked.closed {
            self.seal(&ResolvedPath::of(&folder));
        }
        found
    }

    pub(super) fn seal_home(&mut self) -> Result<()> {
        let (home, config) = (&self.host.home, self.host.resolve(&self.host.config_folder()));
        self.pin(&config);
        for (base, names) in [
            (home, &DEFAULTS.home_seals),
            (home, &self.system().home_seals),
            (&config, &DEFAULTS.config_seals),
        ] {
            names.iter().try_for_each(|name| self.seal_start_up(base, name))?;
        }
        for profile in Profile::all() {
            let folder = self.host.resolve(&profile.host_folder(self.host));
            self.seal(&folder);
            for name in &profile.shared {
                self.seal_start_up(&folder, name)?;
            }
            for name in &profile.also_sealed {
                self.seal_start_up(home, name)?;
            }
            // A program in any narrower writable grant is never started as the agent.
            let home_open =
                self.named_writable.iter().any(|grant| self.host.is_home_or_above(grant));
            if let Some(program) = home_open.then(|| self.find_program(&profile.program)).flatten()
            {
                self.seal(&program);
                self.seal(&ResolvedPath::of(super::agent::package_of(&program.real)));
            }
        }
        for path in DEFAULTS.start_up_variables.iter().filter_map(|name| self.host.path_in(name)) {
            let route = self.host.resolve(&path);
            if !self.host.is_home_or_above(&route.real) {
                self.seal_with_links(&route);
            }
        }
        // A folder of the project's is on PATH for its tools to fill, as a virtual environment is.
        for route in self.host.search_path().map(|folder| self.host.resolve(&folder)) {
            if !route.real.starts_with(&self.plan.project)
                && !self.plan.project.starts_with(&route.real)
            {
                self.seal(&route);
            }
        }
        self.seal(&ResolvedPath::of(&std::env::current_exe()?));
        Ok(())
    }

    /// Seals `name`, which is a folder if it ends in a slash.
    fn seal_start_up(&mut self, base: &ResolvedPath, name: &str) -> Result<()> {
        let route = base.below(name.as_ref());
        // A placeholder in the place of `.bash_profile` would break the user's own shell.
        let absent_file =
            route.end == End::Missing && route.links.is_empty() && !name.ends_with('/');
        if absent_file && self.plan.view.is_writable(&route.real) {
            return self.close_to_new_names(&route.real);
        }
        self.seal_with_links(&route);
        Ok(())
    }

    /// Keeps the missing `path` from appearing, by showing only what its folder holds now.
    pub(super) fn close_to_new_names(&mut self, path: &Path) -> Result<()> {
        let Some(folder) = path.ancestors().find(|above| above.is_dir()) else { return Ok(()) };
        let Some(grant) = self.plan.view.governing(folder).cloned() else { return Ok(()) };
        let writable = self.plan.view.is_writable(folder);
        if writable {
            self.note(format!(
                "no new name can be made directly in {}, or {} could be",
                folder.display(),
                path.display()
            ));
        }
        self.plan.view.set(folder, Access::Empty, grant.origin.clone());
        self.grant_each_in(
            folder,
            if writable { &Access::Write } else { &Access::Read },
            &grant.origin,
        )
    }
}
