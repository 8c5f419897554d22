//! The variables that the command starts with.

use std::ffi::{OsStr, OsString};

use blackwall_paths::ResolvedPath;
use blackwall_policy::{DEFAULTS, Origin, Rule};

use super::Planner;

impl Planner<'_> {
    pub(super) fn set_variable(
        &mut self,
        name: impl Into<OsString>,
        value: impl Into<OsString>,
        origin: Origin,
    ) {
        self.plan.environment.insert(name.into(), Rule { value: value.into(), origin });
    }

    pub(super) fn pass_variable(&mut self, name: impl AsRef<OsStr>, origin: Origin) {
        if let Some((name, value)) = self.host.variables.get_key_value(name.as_ref()) {
            self.set_variable(name, value, origin);
        }
    }

    pub(super) fn pass_environment(&mut self) {
        let own = Origin::Default("set by Blackwall");
        self.set_variable("BLACKWALL", "1", own.clone());
        self.set_variable("HOME", &self.host.home.real, own.clone());
        self.set_variable("PWD", &self.host.folder, own.clone());
        // Headless Chromium makes its throwaway profile there, and otherwise in the home.
        self.set_variable("CHROME_CONFIG_HOME", self.runtime_folder(), own.clone());
        self.set_variable("XDG_RUNTIME_DIR", self.runtime_folder(), own.clone());
        for (name, value) in &self.system().set {
            self.set_variable(name, ResolvedPath::of(value.as_ref()).real, own.clone());
        }
        for name in DEFAULTS.variables.iter().chain(&DEFAULTS.path_variables) {
            self.pass_variable(name, Origin::Default("on the allowlist"));
        }
        for path in DEFAULTS.path_variables.iter().filter_map(|name| self.host.path_in(name)) {
            self.offer(&ResolvedPath::of(&path), Origin::Default("named by a variable"));
        }
    }

    pub(super) fn pass_requested_variables(&mut self) {
        for Rule { value: variable, origin } in &self.policy.variables {
            match &variable.value {
                Some(value) => self.set_variable(&variable.name, value, origin.clone()),
                None => self.pass_variable(&variable.name, origin.clone()),
            }
        }
    }
}
