//! `doctor`: trying what a launch needs, and saying how to mend what fails.

use anyhow::Result;
use blackwall_confine::BackendInfo;
use blackwall_messages::{print, print_lines};
use blackwall_paths::Host;
use blackwall_plan::{Plan, Task, find_program};
use blackwall_policy::agent::Profile;
use blackwall_policy::{Backend, Policy};
use serde::Serialize;

use super::bundle::{Bundle, UNLOADED};
use super::trial;
use crate::cli::Flags;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Worth knowing. A launch works all the same.
    Note,
    Fail,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
    fix: Option<String>,
    /// Whether the detail may quote a line of a config file, which a bundle must not hold.
    #[serde(skip)]
    quotes_settings: bool,
}

fn check(name: &str, status: Status, detail: impl ToString) -> Check {
    let (name, detail) = (name.to_owned(), detail.to_string());
    Check { name, status, detail, fix: None, quotes_settings: false }
}

fn unloaded(name: &str, error: &anyhow::Error) -> Check {
    Check { quotes_settings: true, ..check(name, Status::Fail, format!("{error:#}")) }
}

pub fn run(flags: &Flags, json: bool, bundle: Option<&std::path::Path>) -> Result<u8> {
    let host = Host::current()?;
    let bundle = bundle.map(|file| Bundle::at(&host, file)).transpose()?;
    let kernel = blackwall_paths::kernel();
    let system = format!("{}{}", host.system(), if host.is_wsl() { " on WSL" } else { "" });
    let mut checks = vec![check("system", Status::Ok, format!("{system}, {kernel}"))];
    let info = try_backends(&host, flags.backend, &mut checks);
    checks.extend(info.iter().flat_map(limits));
    checks.push(state(&host));
    checks.extend(ceiling(&host));
    let policy = flags.load_policy(&host);
    checks.push(policy.as_ref().map_or_else(|it| unloaded("project", it), |it| project(&host, it)));
    checks.extend(Profile::all().map(|profile| agent(&host, profile)));

    let works = checks.iter().all(|check| check.status != Status::Fail);
    let backend = info.map(|info| info.backend);
    let report = |checks: &[Check]| serde_json::json!({ "format": "blackwall-doctor", "version": 1, "works": works, "backend": backend, "checks": checks });
    if json {
        print(&format!("{:#}\n", report(&checks)))?;
    } else {
        let verdict = match backend.filter(|_| works) {
            Some(backend) => format!(
                "A launch works here, with the {} back end. `blackwall audit` tests it.",
                backend.name()
            ),
            None => "A launch would be refused here.".to_owned(),
        };
        print_lines(checks.iter().flat_map(lines).chain([String::new(), verdict]))?;
    }
    if let Some(bundle) = bundle {
        let quoting = checks.iter_mut().filter(|it| it.quotes_settings);
        quoting.for_each(|it| it.detail = UNLOADED.into());
        bundle.write(&host, flags, policy.ok(), report(&checks))?;
    }
    Ok(u8::from(!works))
}

fn lines(check: &Check) -> Vec<String> {
    let label = match check.status {
        Status::Ok => "ok",
        Status::Note => "note",
        Status::Fail => "FAIL",
    };
    let fix = check.fix.iter().flat_map(|fix| fix.lines()).map(|line| format!("{:18}{line}", ""));
    [format!("{label:<5} {:<9} {}", check.name, check.detail)].into_iter().chain(fix).collect()
}

/// Tries each back end that a launch might use. Returns the info of the one that it would.
fn try_backends(
    host: &Host,
    asked: Option<Backend>,
    checks: &mut Vec<Check>,
) -> Option<BackendInfo> {
    let fallback = (Backend::USUAL == Backend::Native).then_some(Backend::Bwrap);
    let candidates = asked.map_or([Some(Backend::USUAL), fallback], |asked| [Some(asked), None]);
    let trials: Vec<_> = candidates
        .into_iter()
        .flatten()
        .map(|it| (it, trial::try_backend(host, Some(it))))
        .collect();
    let chosen = trial::try_backend(host, asked).ok();
    for (backend, trial) in trials {
        checks.push(match trial {
            Ok(_) => check(backend.name(), Status::Ok, "a trial launch was confined, and ran"),
            Err(error) => {
                let status = if chosen.is_some() { Status::Note } else { Status::Fail };
                let is_needless = chosen.is_some_and(|chosen| chosen.backend == Backend::USUAL);
                let fix = fix_for(host, backend).filter(|_| !is_needless);
                Check { fix, ..check(backend.name(), status, format!("{error:#}")) }
            }
        });
    }
    chosen
}

fn fix_for(host: &Host, backend: Backend) -> Option<String> {
    let fix = match (backend, host.system()) {
        #[cfg(target_os = "linux")]
        (Backend::Native, _) => {
            return Some(blackwall_confine::linux::obstacle::Obstacle::to_namespaces(host).steps);
        }
        (Backend::Seatbelt, "macos") => {
            "Start Blackwall from a terminal that is in no sandbox itself, on macOS 14 or later."
        }
        (Backend::Seatbelt, _) | (_, "macos") => "Drop --backend.",
        _ if find_program(host, "bwrap").is_some() => return None,
        (_, "debian" | "ubuntu") => "sudo apt install bubblewrap",
        (_, "fedora") => "sudo dnf install bubblewrap",
        (_, "arch") => "sudo pacman -S bubblewrap",
        (_, "nixos") => "nix profile install nixpkgs#bubblewrap",
        _ => "Install the package bubblewrap.",
    };
    Some(fix.to_owned())
}

fn limits(info: &BackendInfo) -> Vec<Check> {
    let mut checks = Vec::new();
    if info.backend != Backend::Seatbelt {
        checks.push(match info.landlock {
            0 => check(
                "landlock",
                Status::Note,
                "absent or too old to use, so namespaces, mounts and seccomp hold alone",
            ),
            version => {
                check("landlock", Status::Ok, format!("version {version}, as a second layer"))
            }
        });
    }
    if info.backend == Backend::Bwrap && !info.is_capable {
        let why = "bubblewrap leaves no capabilities here, so a run ends if you replace a sealed file, and a protected link is refused";
        checks.push(check("limit", Status::Note, why));
    }
    checks.extend(
        info.limits().iter().map(|(id, why)| check("limit", Status::Note, format!("{why} ({id})"))),
    );
    checks
}

fn state(host: &Host) -> Check {
    let state = blackwall_store::State::of(host);
    let folder = &state.folder().real;
    let nearest = folder.ancestors().find(|above| above.exists()).filter(|it| it.is_dir());
    if nearest.is_some_and(|it| rustix::fs::access(it, rustix::fs::Access::WRITE_OK).is_ok()) {
        return check("state", Status::Ok, host.short(folder));
    }
    let fix = Some("Set XDG_STATE_HOME to a folder that you can write.".to_owned());
    Check { fix, ..check("state", Status::Fail, format!("cannot write in {}", folder.display())) }
}

fn ceiling(host: &Host) -> Vec<Check> {
    let ceiling = match blackwall_plan::deployed_ceiling(host) {
        Ok(Some(ceiling)) => ceiling,
        Ok(None) => return vec![check("ceiling", Status::Ok, "there is none")],
        Err(error) => return vec![unloaded("ceiling", &error)],
    };
    let contact = ceiling.contact.iter().map(|it| format!("; {it}"));
    let mut checks = vec![check(
        "ceiling",
        Status::Ok,
        format!("{}{}", ceiling.file.display(), contact.collect::<String>()),
    )];
    checks.extend(ceiling.summary().into_iter().map(|it| check("ceiling", Status::Note, it.value)));
    checks.extend(ceiling.redirected.iter().map(|it| {
        check(
            "ceiling",
            Status::Note,
            format!("{} does not count, since a link that is not root's leads there", it.display()),
        )
    }));
    if ceiling.records_to_syslog {
        checks.push(match blackwall_session::tell_syslog("doctor has tried the log") {
            Ok(()) => check("syslog", Status::Ok, "each run is recorded there"),
            Err(error) => check("syslog", Status::Fail, format!("{error:#}")),
        });
    }
    checks
}

fn project(host: &Host, policy: &Policy) -> Check {
    match Plan::make(policy, host, &Task::Shell) {
        Ok(plan) => check("project", Status::Ok, plan.project.display()),
        // Nobody means to launch here.
        Err(error) if host.is_home_or_above(&host.folder) => {
            check("project", Status::Note, format!("{error:#}"))
        }
        Err(error) => check("project", Status::Fail, format!("{error:#}")),
    }
}

fn agent(host: &Host, profile: &'static Profile) -> Check {
    match find_program(host, &profile.program) {
        Some(_) if host.uid == 0 && profile.permissions.refused_to_root_without.is_some() => check(
            &profile.name,
            Status::Note,
            "it refuses to skip permissions as root; start it as an ordinary user",
        ),
        Some(program) => check(&profile.name, Status::Ok, program.resolved().real.display()),
        None => Check {
            fix: profile.install.clone(),
            ..check(&profile.name, Status::Note, "not installed")
        },
    }
}
