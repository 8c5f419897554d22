//! Which certificates the broker trusts, and the files that have programs inside trust the broker.

use std::path::{Path, PathBuf};

use blackwall_paths::{End, ResolvedPath, TrustedPath};
use blackwall_policy::{DEFAULTS, Reason};

use crate::OWN_FOLDER;
use crate::credentials::TrustFile;
use crate::discover::{Layers, Scope};
use crate::facts::{Findings, GrantKind};

pub fn add(scope: &Scope, layers: Option<&Layers>, found: &mut Findings) {
    let mut systems = DEFAULTS.system_roots.iter().map(|it| ResolvedPath::of(it));
    let system = systems.find(|it| it.end == End::File);
    let names = DEFAULTS.roots_variables.iter().chain(&DEFAULTS.extra_roots_variables);
    let named: Vec<_> = names.map(|name| (name, named_by(scope, layers, name, found))).collect();
    let folders = std::env::split_paths(scope.host.variable("SSL_CERT_DIR").unwrap_or_default());
    let users =
        named.iter().flat_map(|it| it.1.clone()).chain(folders.filter(|it| it.is_absolute()));
    for path in users.collect::<std::collections::BTreeSet<_>>() {
        match TrustedPath::new(&path, scope.host.resolve(&path), &scope.writes) {
            Ok(trusted) => found.credentials.roots.push(trusted.resolved().real.clone()),
            Err(why) => found.notes.push(format!(
                "{why}, so no token is sent on its word; read it, and `blackwall trust {}` lets it in",
                scope.host.quoted(&path)
            )),
        }
    }
    found.credentials.roots.extend(system.iter().map(|it| it.real.clone()));

    let usual: Vec<_> = system.iter().map(|it| it.real.clone()).chain(named[0].1.clone()).collect();
    for (name, own) in named {
        let is_whole = DEFAULTS.roots_variables.contains(name);
        // Where there is no list to add to, such a variable would make a program trust nothing else.
        if !is_whole || !usual.is_empty() {
            let sources = usual.iter().filter(|it| is_whole && Some(*it) != own.as_ref()).cloned();
            let path = file_of(sources.chain(own.clone()).collect(), false, found);
            found.override_variable(name, path, Reason::Broker);
        }
    }
    if let Some(system) = system.filter(|_| !scope.policy.is_for_mac()) {
        let (path, sources) = (system.real.clone(), vec![system.real.clone()]);
        found.credentials.trust_files.push(TrustFile { path, sources, is_for_java: false });
        found.grant(system, GrantKind::Replacement(Vec::new()), Reason::Broker);
    }
    // Java prints a line whenever it is given an option, so an agent's login alone does not set it.
    if found.credentials.secrets.iter().any(|it| !it.is_agents) && !scope.policy.is_for_mac() {
        let store = file_of(usual, true, found);
        found.add_java_option(
            &format!("-Djavax.net.ssl.trustStore={}", store.display()),
            Reason::Broker,
        );
    }
}

/// The real path of the file that a variable names, for the command or in the agent's settings.
fn named_by(
    scope: &Scope,
    layers: Option<&Layers>,
    name: &str,
    found: &mut Findings,
) -> Option<PathBuf> {
    let passed = found.variable(name).map(|it| PathBuf::from(&it.value));
    let path = layers.and_then(|it| it.trusted.variable(name)).map(PathBuf::from).or(passed)?;
    scope.users_file(&path, found).filter(|it| it.end == End::File).map(|it| it.real)
}

/// It is filled as the launch starts.
fn file_of(sources: Vec<PathBuf>, is_for_java: bool, found: &mut Findings) -> PathBuf {
    let files = &mut found.credentials.trust_files;
    if let Some(same) =
        files.iter().find(|it| it.sources == sources && it.is_for_java == is_for_java)
    {
        return same.path.clone();
    }
    let name = format!("roots-{}.{}", files.len(), if is_for_java { "jks" } else { "pem" });
    let path = Path::new(OWN_FOLDER).join(name);
    files.push(TrustFile { path: path.clone(), sources, is_for_java });
    found.grant(
        ResolvedPath::as_it_stands(path.clone(), End::Missing),
        GrantKind::Made(Vec::new()),
        Reason::Broker,
    );
    path
}
