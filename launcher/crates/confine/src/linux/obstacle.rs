//! Why a host forbids namespaces, and how that is mended on its system.

use std::fs;
use std::path::Path;

use blackwall_paths::Host;

const KINDS: [&str; 5] = ["user", "mnt", "pid", "ipc", "net"];
const DOCKER: &str = "docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined ...";

pub struct Obstacle {
    pub cause: String,
    /// In a few words.
    pub fix: String,
    /// The commands or the settings, line by line.
    pub steps: String,
}

impl Obstacle {
    pub fn to_namespaces(host: &Host) -> Self {
        let is = |name: &str, value: &str| {
            fs::read_to_string(Path::new("/proc/sys").join(name.replace('.', "/")))
                .is_ok_and(|it| it.trim() == value)
        };
        let limits = KINDS.map(|kind| format!("user.max_{kind}_namespaces"));
        if host.variable("BLACKWALL").is_some() {
            Self::new("this is inside a sandbox of Blackwall's already", "start it outside", "")
        } else if let Some(limit) = limits.iter().find(|limit| is(limit, "0")) {
            Self::setting(host, limit, 15000)
        } else if is("kernel.unprivileged_userns_clone", "0") {
            Self::setting(host, "kernel.unprivileged_userns_clone", 1)
        } else if host.system() == "docker" {
            let cause = "the container's filter forbids them, or it masks parts of /proc";
            Self::new(cause, "start it with the options that `blackwall doctor` prints", DOCKER)
        } else if is("kernel.apparmor_restrict_unprivileged_userns", "1") {
            Self::new(
                "AppArmor restricts user namespaces",
                "`blackwall doctor` prints a profile for this binary alone",
                &apparmor_steps(),
            )
        } else if host.is_wsl() && !Path::new("/run/WSL").exists() {
            Self::new(
                "WSL 1 has no Linux kernel",
                "move to WSL 2",
                "wsl.exe --set-version DISTRIBUTION 2",
            )
        } else {
            let cause =
                "a filter, a chroot or another sandbox forbids them, or hides parts of /proc";
            Self::new(cause, "start Blackwall outside that", &format!("In a container:\n{DOCKER}"))
        }
    }

    fn new(cause: &str, fix: &str, steps: &str) -> Self {
        Self { cause: cause.into(), fix: fix.into(), steps: steps.into() }
    }

    fn setting(host: &Host, name: &str, value: u32) -> Self {
        let steps = match host.system() {
            "nixos" => format!(
                "In configuration.nix, and then `sudo nixos-rebuild switch`:\nsecurity.allowUserNamespaces = true;\nboot.kernel.sysctl.\"{name}\" = lib.mkForce {value};"
            ),
            "docker" => {
                format!("On the machine that runs the container:\nsudo sysctl {name}={value}")
            }
            _ => format!(
                "echo '{name}={value}' | sudo tee /etc/sysctl.d/90-blackwall.conf\nsudo sysctl --system"
            ),
        };
        Self {
            cause: format!("{name} is 0"),
            fix: format!("as root, run `sysctl {name}={value}`"),
            steps,
        }
    }
}

/// The profile names a copy that only root can replace, or any program could take its right.
fn apparmor_steps() -> String {
    const PLACE: &str = "/usr/local/bin/blackwall";
    let program = std::env::current_exe().unwrap_or_default();
    let quoted = shlex::try_quote(&program.to_string_lossy()).unwrap_or_default().into_owned();
    let install = if program == Path::new(PLACE) {
        String::new()
    } else {
        format!("sudo install {quoted} {PLACE}    # and start that one from now on\n")
    };
    format!(
        "{install}printf '%s\\n' 'abi <abi/4.0>,' 'profile blackwall {PLACE} flags=(unconfined) {{' '  userns,' '}}' | sudo tee /etc/apparmor.d/blackwall\n\
         sudo apparmor_parser -r /etc/apparmor.d/blackwall"
    )
}
