//! What a preset adds: its toolchain, its registries, and caches that are private to the project.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::End;
use blackwall_policy::preset::{Cache, Place};
use blackwall_policy::{DEFAULTS, Origin, Preset};

use super::{Access, Planner};

impl Planner<'_> {
    pub(super) fn apply_presets(&mut self) -> Result<()> {
        for preset in Preset::all() {
            let Some(rule) = self.policy.presets.get(preset.name).filter(|rule| rule.value) else {
                continue;
            };
            let origin = Origin::Profile(match &rule.origin {
                Origin::Flag(flag) => flag.clone(),
                other => format!("--{}, {other}", preset.name),
            });
            self.apply_preset(preset, origin)?;
        }
        for (folder, preset) in &DEFAULTS.shims {
            if self.host.search_path().any(|on_path| on_path.ends_with(folder)) {
                self.apply_preset(
                    preset,
                    Origin::Profile(format!("{}'s shims on PATH", preset.title)),
                )?;
            }
        }
        Ok(())
    }

    fn apply_preset(&mut self, preset: &'static Preset, origin: Origin) -> Result<()> {
        for path in preset.readable.iter().filter_map(|place| self.find(place)).collect::<Vec<_>>()
        {
            self.offer(&self.host.resolve(&path), origin.clone());
        }
        preset.pass.iter().for_each(|name| self.pass_variable(name, origin.clone()));
        preset.set.iter().for_each(|(name, value)| self.set_variable(name, value, origin.clone()));
        preset.caches.iter().for_each(|(name, cache)| self.add_cache(name, cache, &origin));
        for made in &preset.made {
            if let Some(path) = self.find(&made.at) {
                self.make_file(&path, made.text.clone(), &origin);
            }
        }
        if let Some(rules) = &mut self.plan.network {
            for host in &preset.hosts {
                rules.allow(host.parse()?, origin.clone());
            }
        }
        self.follow_mirrors(preset, &origin);
        Ok(())
    }

    /// Many a tool will not start unless it can write its cache.
    pub(super) fn add_scratch_cache(&mut self) {
        for folder in &self.system().scratch_in_home {
            let route = self.host.home.below(folder);
            let free = self
                .plan
                .view
                .governing(&route.real)
                .is_none_or(|rule| rule.value == Access::Empty);
            if free && self.plan.view.at(&route.real).is_none() && self.check_links(&route).is_ok()
            {
                self.show(&route, Access::Scratch, Origin::Default("temporary files"));
            }
        }
    }

    pub(super) fn find(&self, place: &Place) -> Option<PathBuf> {
        place.on(self.host, self.policy.is_for_mac())
    }

    fn add_cache(&mut self, name: &'static str, cache: &Cache, origin: &Origin) {
        let Some(path) = self.find(&cache.at) else { return };
        let route = self.host.resolve(&path);
        let inside = cache
            .inside
            .as_ref()
            .and_then(|place| self.find(place))
            .map_or(route, |path| self.host.resolve(&path));
        if let Some(variable) = &cache.variable {
            self.set_variable(variable, &inside.real, origin.clone());
        }
        // The policy may give the host's own cache, short of giving the whole home.
        let view = &self.plan.view;
        let granted = view.nearest(&inside.real).is_some_and(|(grant, rule)| {
            rule.value == Access::Write && !self.host.is_home_or_above(grant)
        });
        let taken = view.at(&inside.real).is_some() || self.host.is_home_or_above(&inside.real);
        let unplaceable = view.shows(&inside.real) && inside.end != End::Folder;
        if granted || taken || unplaceable || self.check_links(&inside).is_err() {
            return;
        }
        let warm = self.users_own(&path).filter(|route| cache.warm && route.end == End::Folder);
        // An overlay cannot copy another user's files.
        let is_own =
            |warm: &PathBuf| warm.metadata().is_ok_and(|found| found.uid() == self.host.uid);
        let warm = warm
            .map(|route| route.real)
            .filter(|warm| !self.host.is_home_or_above(warm) && is_own(warm));
        self.show(&inside, Access::Cache { name, warm }, origin.clone());
    }

    /// Puts a file of our making at `path`, unless something of the host's shows there.
    pub(super) fn make_file(&mut self, path: &Path, text: String, origin: &Origin) {
        let route = self.host.resolve(path);
        let view = &self.plan.view;
        if !view.shows(&route.real)
            && view.at(&route.real).is_none()
            && self.check_links(&route).is_ok()
        {
            self.show(&route, Access::File(text.into()), origin.clone());
        }
    }
}
