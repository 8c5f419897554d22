//! What only a Mac's launch needs to know of its host: its Xcode, its toolchains' switches, and its package managers' data.

use std::path::{Path, PathBuf};

use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::Reason;

use super::Scope;
use super::agent::matching;
use crate::facts::{Findings, GrantKind};

/// From this version on, pip asks the trust service unless it is told not to. An earlier one stops if it is told.
const FIRST_PIP_WITH_SWITCH: (u32, u32) = (24, 2);

pub fn toolchains(scope: &Scope) -> Findings {
    let mut found = Findings::default();
    if !scope.policy.is_for_mac() {
        return found;
    }
    for link in scope.system().developer_links.iter().map(|it| ResolvedPath::of(it)) {
        let app = Some(app_of(&link))
            .filter(|it| link.exists() && !scope.host.is_home_or_above(&it.real));
        app.into_iter().for_each(|app| found.grant(app, GrantKind::System, Reason::System));
    }
    if let Some(folder) = scope.host.path_in("DEVELOPER_DIR").map(|it| ResolvedPath::of(&it)) {
        scope.pass_variable("DEVELOPER_DIR", Reason::AllowedVariable, &mut found);
        found.grants.extend(scope.imply(app_of(&folder), Reason::NamedByVariable));
    }
    // With the trust service in reach, a company's own authority in the Keychain counts.
    if !scope.policy.system_trust.as_ref().is_some_and(|it| it.value) {
        scope
            .system()
            .switches
            .iter()
            .for_each(|(name, value)| found.set_variable(name, value, Reason::OwnVariable));
        if !has_older_pip(scope) {
            found.set_variable("PIP_USE_DEPRECATED", "legacy-certs", Reason::OwnVariable);
        }
    }
    found
}

/// The JVM would write an IPv4 address as an IPv6 one, which Seatbelt does not take for loopback.
pub fn keep_java_to_ipv4(scope: &Scope, found: &mut Findings) {
    if scope.policy.is_for_mac() && scope.policy.has_network() {
        found.add_java_option("-Djava.net.preferIPv4Stack=true", Reason::OwnVariable);
    }
}

/// Xcode's tools need the whole app, and not only its folder `Developer`.
fn app_of(folder: &ResolvedPath) -> ResolvedPath {
    let app = folder.real.ancestors().find(|it| it.extension().is_some_and(|it| it == "app"));
    ResolvedPath { real: app.unwrap_or(&folder.real).to_owned(), ..folder.clone() }
}

/// Whether the project's pip, or else the first on `PATH`, is known to lack the switch. Apple's own does.
fn has_older_pip(scope: &Scope) -> bool {
    let own = [".venv/bin", "venv/bin"].map(|it| scope.host.folder.join(it));
    let mut folders = own.into_iter().chain(scope.host.search_path());
    let Some(folder) = folders.find(|it| it.join("pip3").exists()) else { return false };
    let version = |record: PathBuf| {
        let name = record.file_name()?.to_str()?.strip_prefix("pip-")?.to_owned();
        let mut numbers = name.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    };
    let packages = matching(&folder.with_file_name("lib"), "python3*");
    let records =
        packages.iter().flat_map(|it| matching(&it.join("site-packages"), "pip-*.dist-info"));
    folder == Path::new("/usr/bin")
        || records.filter_map(version).max().is_some_and(|it| it < FIRST_PIP_WITH_SWITCH)
}

/// What is to be denied of the closed folders: all but what tools need, and what a rule of the user's names.
pub fn closed_paths(scope: &Scope) -> Vec<ResolvedPath> {
    let (system, policy, mut closed) = (scope.system(), scope.policy, Vec::new());
    for top in
        system.closed.iter().map(|it| ResolvedPath::of(it)).filter(|it| it.end == End::Folder)
    {
        let named = policy.read.iter().chain(&policy.write).chain(&policy.sockets);
        let named = named
            .map(|rule| scope.host.resolve(&rule.value).real)
            .chain([scope.host.folder.clone()]);
        let open: Vec<_> = system
            .left_open
            .iter()
            .map(|it| top.real.join(it))
            .filter(|it| it.exists())
            .chain(named)
            .collect();
        close(&top.real, &open, &mut closed);
    }
    closed
}

fn close(path: &Path, open: &[PathBuf], closed: &mut Vec<ResolvedPath>) {
    // A link's target is governed where it lies.
    if path.is_symlink() || open.iter().any(|it| it == path) {
        return;
    }
    match path.read_dir().ok().filter(|_| open.iter().any(|it| it.starts_with(path))) {
        Some(entries) => entries.flatten().for_each(|it| close(&it.path(), open, closed)),
        None => closed.push(ResolvedPath::of(path)),
    }
}
