//! What the policy takes away. It has the last word, over every grant.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::{DEFAULTS, Origin, Rule};

use super::{Access, Pattern, Planner, pattern};

impl Planner<'_> {
    pub(super) fn deny(&mut self) -> Result<()> {
        for (route, origin) in self.expand(&self.policy.deny_write)? {
            self.keep_from_writing(&route, origin);
        }
        for path in &DEFAULTS.system_secrets {
            if rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok() {
                self.hide(&ResolvedPath::of(path), Origin::Default("the system's secrets"))?;
            }
        }
        self.hide(&self.state.route().clone(), Origin::Default("Blackwall's state"))?;
        let mut denied = BTreeSet::new();
        for (route, origin) in self.expand(&self.policy.deny)? {
            self.hide(&route, origin)?;
            denied.insert(route.real);
        }
        self.plan.view.unmap(&denied);
        Ok(())
    }

    /// The route to one of the user's files, unless it is denied or a sandbox may have bent it.
    pub(super) fn users_own(&mut self, path: &Path) -> Option<ResolvedPath> {
        let route = self.host.resolve(path);
        if let Err(error) = self.check_links(&route) {
            self.note(format!("{} is left out: {error} with -r", path.display()));
            return None;
        }
        let covers = |rule: &Rule<PathBuf>| match Pattern::of(self.host, &rule.value) {
            Ok(Some(pattern)) => route.real.ancestors().any(|above| pattern.matches(above)),
            _ => route.real.starts_with(self.host.resolve(pattern::trimmed(&rule.value)).real),
        };
        let denied = route.exists() && self.policy.deny.iter().any(covers);
        (!denied && route.end != End::Blocked).then_some(route)
    }

    /// Each path that the rules name, and each that exists and that a pattern of theirs matches.
    fn expand(&self, rules: &[Rule<PathBuf>]) -> Result<Vec<(ResolvedPath, Origin)>> {
        let (mut routes, mut patterns) = (Vec::new(), Vec::new());
        for Rule { value, origin } in rules {
            let pattern = Pattern::of(self.host, value)
                .with_context(|| format!("bad pattern {} ({origin})", value.display()))?;
            let route = self.host.resolve(pattern::trimmed(value));
            // A name with a star in it may be meant as it stands, or be planted to pass for that.
            if pattern.is_none() || route.exists() {
                routes.push((route, origin.clone()));
            }
            patterns.extend(pattern.map(|value| Rule { value, origin: origin.clone() }));
        }
        let found = pattern::search(&patterns, |base| self.places_to_search(base))?;
        routes.extend(found.into_iter().map(|(path, origin)| (ResolvedPath::of(&path), origin)));
        Ok(routes)
    }

    /// Of a home that is absent, only what is shown of the user's own need be searched.
    fn places_to_search(&self, base: &Path) -> Vec<PathBuf> {
        let view = &self.plan.view;
        if view.shows(base) || !self.host.is_home_or_above(base) {
            return vec![base.to_owned()];
        }
        let places = view.entries().filter_map(|(path, rule)| match (&rule.value, &rule.origin) {
            (Access::Mapped { source, writable: false }, _) => Some(source.as_path()),
            (Access::Write, _) | (Access::Read, Origin::Default("the project's repository")) => {
                Some(path)
            }
            (Access::Read, origin) if origin.is_asked_for() => Some(path),
            _ => None,
        });
        places.filter(|place| place.starts_with(base)).map(Path::to_owned).collect()
    }

    fn keep_from_writing(&mut self, route: &ResolvedPath, origin: Origin) {
        self.pin(route);
        let view = &mut self.plan.view;
        let inside = view.paths_in(&route.real).filter(|path| view.is_writable(path));
        let whole = view.is_writable(&route.real).then_some(&route.real);
        for path in inside.chain(whole).cloned().collect::<Vec<_>>() {
            view.set(path, Access::Sealed, origin.clone());
        }
    }

    fn hide(&mut self, route: &ResolvedPath, origin: Origin) -> Result<()> {
        let path = &route.real;
        ensure!(
            !self.plan.project.starts_with(path),
            "the project lies in {}, which is hidden ({origin}); start elsewhere, or hide less",
            path.display()
        );
        self.plan.denials.insert(path.clone(), origin.clone());
        self.pin(route);
        self.plan.view.withdraw(path);
        match self.plan.view.shows(path) {
            false => {}
            true if route.end == End::Missing && !self.plan.view.is_writable(path) => {
                self.close_to_new_names(path)?
            }
            true => self.plan.view.set(path, Access::Hidden, origin),
        }
        Ok(())
    }
}
