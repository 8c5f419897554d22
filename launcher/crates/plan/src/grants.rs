//! What the sandbox may see: the system, the project, the toolchains and what the policy names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::{DEFAULTS, Origin, Rule};

use super::{Access, Planner, Task, git};

impl Planner<'_> {
    pub(super) fn runtime_folder(&self) -> PathBuf {
        format!("/run/user/{}", self.host.uid).into()
    }

    pub(super) fn grant_system(&mut self) {
        let origin = Origin::Default("the system");
        for route in self
            .system()
            .readable
            .iter()
            .map(|path| ResolvedPath::of(path))
            .filter(ResolvedPath::exists)
        {
            if self.plan.view.shows(&route.real) {
                self.show_links(&route, &origin);
            } else {
                self.show(&route, Access::Read, origin.clone());
            }
        }
        self.plan.view.set("/dev", Access::Devices, origin.clone());
        if !self.policy.is_for_mac() {
            self.plan.view.set("/proc", Access::Processes, origin);
        }
        for folder in self.system().scratch.iter().cloned().chain([self.runtime_folder()]) {
            self.show(
                &ResolvedPath::of(&folder),
                Access::Scratch,
                Origin::Default("temporary files"),
            );
        }
        if self.host.home.real != Path::new("/") {
            self.show(&self.host.home, Access::Empty, super::HOME);
        }
    }

    pub(super) fn grant_project(&mut self) -> Result<()> {
        let project = &self.host.folder;
        let elsewhere = "change to the project's own folder";
        ensure!(
            !self.host.is_home_or_above(project),
            "{} cannot be the project, because that would open your whole home; {elsewhere}",
            project.display()
        );
        let of_the_system = self.plan.view.at(project).is_some()
            || ["/proc", "/sys", "/dev"].iter().any(|top| project.starts_with(top))
                && !project.starts_with("/dev/shm");
        ensure!(
            !of_the_system,
            "{} belongs to the system and cannot be the project; {elsewhere}",
            project.display()
        );
        ensure!(
            git::has_repository(project) || !git::looks_bare(project),
            "{} holds a git repository's own files (HEAD, refs), whose config git would obey; \
             start in a work tree, or remove them if they are not yours",
            project.display()
        );
        let typed = self.host.path_in("PWD").map(|typed| ResolvedPath::of(&typed));
        let route = typed
            .filter(|route| route.real == *project)
            .unwrap_or_else(|| ResolvedPath::of(project));
        self.check_links(&route)
            .context("this folder was entered through a link (`cd -P .` confirms it)")?;
        self.show(&route, Access::Write, Origin::Default("the project"));
        let mut names = project.read_dir().into_iter().flatten().flatten();
        self.plan.is_fresh = names.all(|entry| DEFAULTS.protects(&entry.file_name()));
        Ok(())
    }

    pub(super) fn grant_requested(&mut self) -> Result<()> {
        for (rules, access) in
            [(&self.policy.read, Access::Read), (&self.policy.write, Access::Write)]
        {
            for rule in rules {
                self.grant(rule, &access).with_context(|| match &rule.origin {
                    Origin::Flag(flag) => format!("cannot grant {flag} {}", rule.value.display()),
                    origin => format!("{origin}: cannot grant {}", rule.value.display()),
                })?;
            }
        }
        Ok(())
    }

    fn grant(&mut self, rule: &Rule<PathBuf>, access: &Access) -> Result<()> {
        let route = self.host.resolve(&rule.value);
        self.check_links(&route)?;
        match route.end {
            // Naming it lifts its seal, and the project's grant does the rest.
            _ if *access == Access::Write && blackwall_policy::DEFAULTS.is_absent_seal(&route) => {
                return Ok(());
            }
            // A config file serves many machines.
            End::Missing if matches!(rule.origin, Origin::File(..)) => return Ok(()),
            End::Missing => bail!("it does not exist; create it, or drop the grant"),
            End::Blocked => bail!("the way to it ends at {}", route.real.display()),
            End::Folder | End::File => {}
        }
        let own = |rule: &Rule<Access>| matches!(rule.value, Access::Devices | Access::Processes);
        ensure!(
            !self.plan.view.governing(&route.real).is_some_and(own),
            "the sandbox has its own /dev and /proc, and the host's cannot be granted"
        );
        if self.host.is_home_or_above(&route.real) {
            self.plan.view.remove_if(&self.host.home.real, &Access::Empty);
        }
        if route.real == Path::new("/") {
            return self.grant_each_in(&route.real, access, &rule.origin);
        }
        // A file that is a mount point cannot be saved by renaming, so none is made needlessly.
        if *access == Access::Write && self.plan.view.is_writable(&route.real) {
            self.show_links(&route, &rule.origin);
        } else {
            self.show(&route, access.clone(), rule.origin.clone());
        }
        if *access == Access::Read {
            self.pin(&route);
        }
        Ok(())
    }

    /// Grants what `folder` holds now, and not the folder: no new name can appear there.
    pub(super) fn grant_each_in(
        &mut self,
        folder: &Path,
        access: &Access,
        origin: &Origin,
    ) -> Result<()> {
        for entry in
            folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))?
        {
            let path = entry?.path();
            let access = path.read_link().map_or_else(|_| access.clone(), Access::Link);
            let settled = |rule: &Rule<Access>| {
                rule.origin != Origin::Default("the system") || rule.value != Access::Read
            };
            if !self.plan.view.at(&path).is_some_and(settled) {
                self.plan.view.set(path, access, origin.clone());
            }
        }
        Ok(())
    }

    /// Finds a program on `PATH`. A place that a sandbox can write is never looked in.
    pub(super) fn find_program(&self, name: &str) -> Option<ResolvedPath> {
        self.host.search_path().map(|folder| ResolvedPath::of(&folder.join(name))).find(|route| {
            // The home's own program folders stay sealed when a grant covers the home.
            let exposed = |path: &Path| {
                let mut above =
                    path.ancestors().take_while(|above| !self.host.is_home_or_above(above));
                above.any(|above| self.is_sandbox_ground(above))
            };
            route.end == End::File
                && rustix::fs::access(&route.real, rustix::fs::Access::EXEC_OK).is_ok()
                && !route
                    .links
                    .iter()
                    .map(|link| &link.at)
                    .chain([&route.real])
                    .any(|path| exposed(path))
        })
    }

    /// Makes the program that the user named by its path readable.
    pub(super) fn grant_command(&mut self, task: &Task) {
        let program = match task {
            Task::Command(words) => words.first().map(PathBuf::from),
            Task::Shell => self.host.path_in("SHELL"),
            Task::Agent(_) => None,
        };
        let route = program
            .filter(|program| program.iter().count() > 1)
            .map(|program| ResolvedPath::under(&self.host.folder, &program));
        let runs = |route: &ResolvedPath| {
            rustix::fs::access(&route.real, rustix::fs::Access::EXEC_OK).is_ok()
        };
        if let Some(route) = route.filter(|route| route.end == End::File && runs(route)) {
            self.offer(&route, Origin::Default("the command"));
        }
    }

    pub(super) fn choose_command(&mut self, task: &Task) -> Result<()> {
        self.plan.command = match task {
            Task::Command(words) => words.clone(),
            Task::Shell => vec![self.host.variable("SHELL").unwrap_or("/bin/sh".as_ref()).into()],
            Task::Agent(arguments) => self.agent_command(arguments)?,
        };
        Ok(())
    }
}
