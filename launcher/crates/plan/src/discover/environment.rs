//! The variables that the command starts with.

use std::ffi::OsStr;

use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::{DEFAULTS, Reason, Rule};

use super::Scope;
use crate::facts::{Findings, GrantKind};
use crate::{PROXY_PORT, proxy_variables};

pub fn usual(scope: &Scope) -> Findings {
    let (mut found, host, own) = (Findings::default(), scope.host, Reason::OwnVariable);
    found.set_variable("BLACKWALL", "1", own);
    found.set_variable("HOME", &host.home.real, own);
    found.set_variable("PWD", &host.folder, own);
    // Headless Chromium makes its throwaway profile there, and otherwise in the home.
    found.set_variable("CHROME_CONFIG_HOME", scope.runtime_folder(), own);
    found.set_variable("XDG_RUNTIME_DIR", scope.runtime_folder(), own);
    for (name, value) in &scope.system().set {
        found.set_variable(name, ResolvedPath::of(value.as_ref()).real, own);
    }
    for name in DEFAULTS.variables.iter().chain(&DEFAULTS.path_variables) {
        scope.pass_variable(name, Reason::AllowedVariable, &mut found);
    }
    for path in DEFAULTS.path_variables.iter().filter_map(|name| host.path_in(name)) {
        found.grants.extend(scope.imply(ResolvedPath::of(&path), Reason::NamedByVariable));
    }
    found
}

/// What leads programs to the proxy, and to the resolver inside.
pub fn proxy(scope: &Scope) -> Findings {
    let mut found = Findings::default();
    if !scope.policy.has_network() {
        return found;
    }
    for (name, value) in proxy_variables(&format!("127.0.0.1:{PROXY_PORT}")) {
        found.set_variable(name, value, Reason::Proxy);
    }
    // Without the file, programs ask the loopback address anyway.
    let resolver = ResolvedPath::of("/etc/resolv.conf".as_ref());
    if resolver.end == End::File && !scope.policy.is_for_mac() {
        found.grant(
            resolver,
            GrantKind::Replacement(b"nameserver 127.0.0.1\n".into()),
            Reason::Proxy,
        );
    }
    found
}

/// What marks the prompt of `blackwall shell`, and keeps its history.
pub fn shell(scope: &Scope, shell: &OsStr) -> Findings {
    let (mut found, home) = (Findings::default(), &scope.host.home.real);
    for (name, value) in crate::shell::variables(shell, home) {
        found.set_variable(name, value, Reason::Shell);
    }
    if let Some((name, text)) = crate::shell::start_up_file(shell) {
        let path = ResolvedPath::as_it_stands(home.join(name), End::Missing);
        found.grant(path, GrantKind::Made(text.into()), Reason::Shell);
    }
    found
}

/// The user's `PATH`, with the folders that `found` adds.
pub fn search_path(scope: &Scope, found: &Findings) -> Findings {
    let (mut path, first, last) = (Findings::default(), &found.first_on_path, &found.last_on_path);
    let is_changed = first.len() + last.len() > 0;
    if let Some(usual) = scope.host.variable("PATH").filter(|_| is_changed) {
        let all = first.iter().cloned().chain(std::env::split_paths(usual)).chain(last.clone());
        // A home with a colon in its name cannot be on PATH.
        if let Ok(joined) = std::env::join_paths(all) {
            path.set_variable("PATH", joined, Reason::AllowedVariable);
        }
    }
    path
}

pub fn requested(scope: &Scope) -> Findings {
    let mut found = Findings::default();
    for Rule { value: variable, origin } in &scope.policy.variables {
        match &variable.value {
            Some(value) => found.set_variable(&variable.name, value, origin.clone()),
            None => scope.pass_variable(&variable.name, origin.clone(), &mut found),
        }
    }
    found
}
