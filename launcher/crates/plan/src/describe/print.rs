//! The plan as `--print` and a report show it.

use std::fmt;
use std::path::Path;

use blackwall_policy::{Origin, Reason};
use blackwall_reports::text::{clip, plain};

use crate::{Access, NetworkRules, Plan};

impl Plan {
    /// The rules that not every plan on every host has, each as a verb and its object.
    pub fn summary(&self, home: &Path) -> Vec<(&'static str, String)> {
        let short = |path: &Path| match path.strip_prefix(home) {
            Ok(rest) => Path::new("~").join(rest).display().to_string(),
            Err(_) => path.display().to_string(),
        };
        let chosen = |origin: &Origin| !matches!(origin, Origin::Default(_));
        let files = self.view.entries().filter_map(|(path, rule)| match &rule.value {
            Access::Write => Some(("writes", short(path))),
            Access::Mapped { source, writable: true } => Some(("writes", short(source))),
            Access::Mapped { source, writable: false } => Some(("reads", short(source))),
            Access::Read
                if ![Reason::System, Reason::RunsLater]
                    .map(Origin::from)
                    .contains(&rule.origin) =>
            {
                Some(("reads", short(path)))
            }
            Access::Sealed if chosen(&rule.origin) => Some(("reads", short(path))),
            Access::Socket => Some(("reaches", short(path))),
            Access::Pinned if chosen(&rule.origin) => Some(("writes", short(path))),
            Access::Cache { warm: Some(source), .. } => Some(("reads", short(source))),
            Access::Hidden if chosen(&rule.origin) => Some(("cannot see", short(path))),
            _ => None,
        });
        let hosts = self.network.iter().flat_map(NetworkRules::reachable);
        let variables = self.environment.iter().filter(|(_, rule)| chosen(&rule.origin));
        files
            .chain(hosts.map(|host| ("reaches", host)))
            .chain(variables.map(|(name, _)| ("gets", format!("${}", name.display()))))
            .collect()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let row = |out: &mut fmt::Formatter, verb: &str, what: &str, origin: &Origin| {
            writeln!(out, "  {verb:<8} {:<48} ({})", plain(what), plain(&origin.to_string()))
        };
        let words: Vec<_> = self
            .command
            .iter()
            .map(|word| format!("{:?}", clip(&word.to_string_lossy(), 60)))
            .collect();
        writeln!(out, "Project: {}", plain(&self.project.to_string_lossy()))?;
        writeln!(out, "Command: {}", plain(&words.join(" ")))?;

        writeln!(out, "\nFiles (all else is absent):")?;
        for (path, rule) in self.view.entries() {
            let (verb, other) = match &rule.value {
                Access::Read => ("read", None),
                Access::Write => ("write", None),
                Access::Sealed | Access::Shadowed(_) => ("sealed", None),
                Access::Cache { warm, .. } => ("cache", warm.as_ref()),
                Access::Pinned => ("pinned", None),
                Access::Hidden => ("hidden", None),
                Access::Mapped { source, writable: true } => ("write", Some(source)),
                Access::Mapped { source, writable: false } => ("read", Some(source)),
                Access::Link(target) => ("link", Some(target)),
                Access::Socket => ("socket", None),
                Access::Empty => ("empty", None),
                Access::Frozen { .. } => ("frozen", None),
                Access::File(_) => ("made", None),
                Access::Scratch | Access::Devices | Access::Processes => ("private", None),
            };
            let other = other
                .filter(|other| *other != path)
                .map(|other| format!(" -> {}", other.display()));
            row(
                out,
                verb,
                &format!("{}{}", path.display(), other.unwrap_or_default()),
                &rule.origin,
            )?;
        }

        writeln!(out, "\nNetwork (all else is refused):")?;
        if let Some(rules) = &self.network {
            for (pattern, origin) in &rules.hosts {
                row(out, "allow", &pattern.to_string(), origin)?;
            }
            if let Some(origin) = &rules.public {
                row(out, "allow", "any public address", origin)?;
            }
            if let Some(origin) = &rules.shared_loopback {
                row(out, "allow", "any port of this machine", origin)?;
            }
            for (port, origin) in &rules.published {
                row(out, "publish", &format!("port {port}, on the host's loopback"), origin)?;
            }
            for (pattern, origin) in &rules.denied {
                row(out, "deny", &pattern.to_string(), origin)?;
            }
            for (port, origin) in &rules.host_ports {
                row(out, "allow", &format!("port {port} of the host's loopback"), origin)?;
            }
        }

        writeln!(out, "\nVariables (values are not shown):")?;
        for (name, rule) in &self.environment {
            row(out, "set", &name.to_string_lossy(), &rule.origin)?;
        }
        Ok(())
    }
}
