//! The grants that need no guessing: the system, the project, and what the policy names.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use blackwall_paths::{End, ResolvedPath, check_implied_path, check_named_path};
use blackwall_policy::{DEFAULTS, Origin, Reason, Rule};

use super::Scope;
use super::agent::matching;
use crate::facts::{Findings, Grant, GrantKind};
use crate::git;

pub fn system(scope: &Scope) -> Findings {
    let (mut found, system) = (Findings::default(), scope.system());
    for path in system.readable.iter().map(|path| ResolvedPath::of(path)).filter(|it| it.exists()) {
        let is_covered = found.grants.iter().any(|grant| path.real.starts_with(&grant.path.real));
        found.grant(
            path,
            if is_covered { GrantKind::Links } else { GrantKind::System },
            Reason::System,
        );
    }
    found.grant(ResolvedPath::of("/dev".as_ref()), GrantKind::Devices, Reason::System);
    if !scope.policy.is_for_mac() {
        found.grant(ResolvedPath::of("/proc".as_ref()), GrantKind::Processes, Reason::System);
    }
    for folder in system.scratch.iter().cloned().chain([scope.runtime_folder()]) {
        found.grant(ResolvedPath::of(&folder), GrantKind::Temporary, Reason::Temporary);
    }
    if scope.host.home.real != Path::new("/") {
        found.grant(scope.host.home.clone(), GrantKind::Home, Reason::Home);
    }
    // Many a tool will not start unless it can write its cache.
    for path in system.scratch_in_home.iter().map(|folder| scope.host.home.below(folder)) {
        if check_implied_path(&path, &scope.writes).is_ok() {
            found.grant(path, GrantKind::TemporaryInHome, Reason::Temporary);
        }
    }
    found
}

pub fn project(scope: &Scope, system: &[Grant]) -> Result<Findings> {
    let (host, project) = (scope.host, &scope.host.folder);
    let elsewhere = "change to the project's own folder";
    ensure!(
        !host.is_home_or_above(project),
        "{} cannot be the project, because that would open your whole home; {elsewhere}",
        project.display()
    );
    let is_systems =
        |grant: &Grant| grant.kind != GrantKind::TemporaryInHome && grant.path.real == *project;
    let of_the_system =
        system.iter().any(is_systems) || is_kernels(project) || project.starts_with("/sys");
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
    let typed = host.path_in("PWD").map(|typed| ResolvedPath::of(&typed));
    let path =
        typed.filter(|path| path.real == *project).unwrap_or_else(|| ResolvedPath::of(project));
    check_named_path(&path, &scope.writes)
        .context("this folder was entered through a link (`cd -P .` confirms it)")?;
    let mut found = Findings::default();
    found.grant(path, GrantKind::Project, Reason::Project);
    Ok(found)
}

pub fn requested(scope: &Scope) -> Result<Findings> {
    let (mut found, policy) = (Findings::default(), scope.policy);
    for (rules, writable) in [(&policy.read, false), (&policy.write, true)] {
        for rule in rules {
            found.merge(named_path(scope, rule, writable).with_context(|| match &rule.origin {
                Origin::Flag(flag) => format!("cannot grant {flag} {}", rule.value.display()),
                origin => format!("{origin}: cannot grant {}", rule.value.display()),
            })?);
        }
    }
    for rule in policy.deny.iter().chain(&policy.deny_write).filter(|rule| is_kernels(&rule.value))
    {
        found.warnings.push(format!(
            "the sandbox has its own /dev and /proc, where the denial of {} ({}) has no effect",
            rule.value.display(),
            rule.origin
        ));
    }
    for rule in &policy.sockets {
        found.merge(socket(scope, rule)?);
        // Clients know many a socket by this older name of /run.
        found.grant(ResolvedPath::of("/var/run".as_ref()), GrantKind::Links, Reason::System);
    }
    if let Some(rule) = policy.gpu.as_ref().filter(|rule| rule.value) {
        found.merge(gpu(scope, &rule.origin)?);
    }
    Ok(found)
}

fn gpu(scope: &Scope, origin: &Origin) -> Result<Findings> {
    ensure!(!scope.policy.is_for_mac(), "--gpu ({origin}) does not work on a Mac; drop it");
    let mut found = Findings::default();
    for path in DEFAULTS.gpu_devices.iter().flat_map(|it| matching("/dev".as_ref(), it)) {
        if path.symlink_metadata().is_ok_and(|it| it.file_type().is_char_device()) {
            found.grant(ResolvedPath::of(&path), GrantKind::Gpu, origin.clone());
        }
    }
    if found.grants.is_empty() {
        found.warnings.push("--gpu passes nothing in, since /dev holds no graphics device".into());
    }
    Ok(found)
}

fn named_path(scope: &Scope, rule: &Rule<PathBuf>, writable: bool) -> Result<Findings> {
    let (mut found, path) = (Findings::default(), scope.host.resolve(&rule.value));
    check_named_path(&path, &scope.writes)?;
    match path.end {
        // Naming it lifts its seal, and the project's grant does the rest.
        _ if writable && DEFAULTS.is_absent_seal(&path) => return Ok(found),
        // A config file serves many machines.
        End::Missing if matches!(rule.origin, Origin::File(..)) => return Ok(found),
        End::Missing => bail!("it does not exist; create it, or drop the grant"),
        End::Blocked => bail!("the way to it ends at {}", path.real.display()),
        End::Folder | End::File => {}
    }
    ensure!(
        !is_kernels(&path.real),
        "the sandbox has its own /dev and /proc, and the host's cannot be granted"
    );
    if path.real != Path::new("/") {
        found.grant(
            path,
            if writable { GrantKind::Write } else { GrantKind::Read },
            rule.origin.clone(),
        );
        return Ok(found);
    }
    // The sandbox's root is its own, so what the host's holds is granted name by name.
    for entry in path.real.read_dir().context("cannot list it")? {
        let path = ResolvedPath::of(&entry?.path());
        let kind =
            if path.links.is_empty() { GrantKind::InRoot { writable } } else { GrantKind::Links };
        found.grant(path, kind, rule.origin.clone());
    }
    Ok(found)
}

fn socket(scope: &Scope, rule: &Rule<PathBuf>) -> Result<Findings> {
    let (path, name) = (scope.host.resolve(&rule.value), rule.value.display());
    let mut found = Findings::default();
    check_named_path(&path, &scope.writes)
        .with_context(|| format!("cannot grant the socket {name}"))?;
    if path.end == End::Missing && matches!(rule.origin, Origin::File(..)) {
        return Ok(found);
    }
    ensure!(
        path.real.metadata().is_ok_and(|found| found.file_type().is_socket()),
        "cannot grant {name} ({}): no socket is there; start its service first",
        rule.origin
    );
    if DEFAULTS.is_way_out(&path.real) || DEFAULTS.is_way_out(&rule.value) {
        found.warnings.push(format!(
            "the socket {name} lets the sandbox run programs outside, so it confines nothing"
        ));
    }
    found.grant(path, GrantKind::Socket, rule.origin.clone());
    Ok(found)
}

pub fn is_kernels(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm")
}
