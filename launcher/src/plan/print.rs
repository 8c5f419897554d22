//! The plan as `--print` shows it.

use std::fmt;

use blackwall_reports::text::{clip, plain};

use super::{Access, Plan};
use crate::policy::Origin;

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
                Access::Sealed => ("sealed", None),
                Access::Pinned => ("pinned", None),
                Access::Hidden => ("hidden", None),
                Access::Mapped { source, writable: true } => ("write", Some(source)),
                Access::Mapped { source, writable: false } => ("read", Some(source)),
                Access::Link(target) => ("link", Some(target)),
                Access::Empty => ("empty", None),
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
