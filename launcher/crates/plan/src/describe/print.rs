//! The plan as `--print` and a report show it.

use std::fmt;
use std::path::Path;

use blackwall_policy::{Limit, Origin, Reason, Resource, Rule};
use blackwall_reports::text::{clip, plain};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::credentials::{SIGNER_SOCKET, Use};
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
            Access::Write if self.is_drafted(path) => Some(("has a draft of", short(path))),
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
            Access::Private { .. } if chosen(&rule.origin) => Some(("has its own", short(path))),
            Access::Socket | Access::Device => Some(("reaches", short(path))),
            Access::Pinned if chosen(&rule.origin) => Some(("writes", short(path))),
            Access::Cache { warm: Some(source), .. } => Some(("reads", short(source))),
            Access::Hidden if chosen(&rule.origin) => Some(("cannot see", short(path))),
            _ => None,
        });
        let hosts = self.network.iter().flat_map(NetworkRules::reachable);
        let variables = self.environment.iter().filter(|(_, rule)| chosen(&rule.origin));
        files
            .chain(hosts.map(|host| ("reaches", host)))
            .chain(self.credential_rows().into_iter().map(|it| ("is lent", it.subject)))
            .chain(self.limit_rows().into_iter().map(|it| ("has the limit", it.subject)))
            .chain(variables.map(|(name, _)| ("gets", format!("${}", name.display()))))
            .collect()
    }
}

/// One rule of a plan. With `--json`, these are its fields.
#[derive(Serialize)]
struct Row {
    access: &'static str,
    subject: String,
    /// The real place of a path that is shown elsewhere, or the target of a link.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    origin: String,
}

fn row(access: &'static str, subject: impl ToString, origin: &Origin) -> Row {
    Row { access, subject: subject.to_string(), source: None, origin: origin.to_string() }
}

impl Plan {
    /// Text that is not UTF-8 has its odd bytes replaced.
    pub fn to_json(&self) -> String {
        let command: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let plan = serde_json::json!({
            "format": "blackwall-plan",
            "version": 1,
            "project": self.project.to_string_lossy(),
            "command": command,
            "files": self.file_rows(),
            "network": self.network_rows(),
            "variables": self.variable_rows(),
            "credentials": self.credential_rows(),
            "limits": self.limit_rows(),
            "ceiling": self.ceiling_rows(),
            "digest": self.digest(),
        });
        format!("{plan:#}\n")
    }

    /// Two plans have the same one if they grant the same, whatever runs and wherever the rules came from.
    pub fn digest(&self) -> String {
        let parts = [
            self.file_rows(),
            self.network_rows(),
            self.variable_rows(),
            self.credential_rows(),
            self.limit_rows(),
        ];
        let mut digest = Sha256::new_with_prefix([u8::from(self.network.is_some())]);
        // The signer's socket is added only as the launch starts.
        for row in parts.iter().flatten().filter(|it| it.subject != SIGNER_SOCKET) {
            for field in [row.access, &row.subject, row.source.as_deref().unwrap_or_default()] {
                digest.update(field);
                digest.update([0]);
            }
        }
        hex::encode(digest.finalize())
    }

    fn ceiling_rows(&self) -> Vec<Row> {
        let bounds = self.ceiling.iter().flat_map(|it| it.summary());
        let excess = self.excess.iter().map(|it| row("left out", &it.what, &it.origin));
        bounds.map(|it| row("bound", it.value, &it.origin)).chain(excess).collect()
    }

    fn file_rows(&self) -> Vec<Row> {
        let one = |(path, rule): (&Path, &Rule<Access>)| {
            let (verb, other) = match &rule.value {
                Access::Read | Access::Index { .. } => ("read", None),
                Access::Write if self.is_drafted(path) => ("draft", None),
                Access::Write => ("write", None),
                Access::Sealed | Access::Held | Access::Shadowed(_) => ("sealed", None),
                Access::Cache { warm, .. } => ("cache", warm.as_ref()),
                Access::Private { .. } => ("kept", None),
                Access::Pinned => ("pinned", None),
                Access::Hidden => ("hidden", None),
                Access::Absent => ("absent", None),
                Access::Mapped { source, writable: true } => ("write", Some(source)),
                Access::Mapped { source, writable: false } => ("read", Some(source)),
                Access::Link(target) => ("link", Some(target)),
                Access::Socket => ("socket", None),
                Access::Device => ("device", None),
                Access::Empty => ("empty", None),
                Access::Frozen { .. } => ("frozen", None),
                Access::File(_) => ("made", None),
                Access::Scratch | Access::Devices | Access::Processes => ("private", None),
            };
            let source = other.filter(|other| *other != path).map(|it| it.display().to_string());
            Row { source, ..row(verb, path.display(), &rule.origin) }
        };
        self.view.entries().map(one).collect()
    }

    fn network_rows(&self) -> Vec<Row> {
        let Some(rules) = &self.network else { return Vec::new() };
        let mut rows: Vec<_> =
            rules.hosts.iter().map(|(it, origin)| row("allow", it, origin)).collect();
        rows.extend(rules.public.iter().map(|it| row("allow", "any public address", it)));
        rows.extend(
            rules.shared_loopback.iter().map(|it| row("allow", "any port of this machine", it)),
        );
        rows.extend(
            rules.system_trust.iter().map(|it| row("allow", "the system's trust service", it)),
        );
        rows.extend(
            rules.any_listener.iter().map(|it| row("publish", "any port, for signing in", it)),
        );
        for (port, Rule { value: inside, origin }) in &rules.published {
            let other = if inside == port { String::new() } else { format!(" as {port}") };
            rows.push(row(
                "publish",
                format!("port {inside}, on the host's loopback{other}"),
                origin,
            ));
        }
        rows.extend(rules.denied.iter().map(|(it, origin)| row("deny", it, origin)));
        for (port, origin) in &rules.host_ports {
            rows.push(row("allow", format!("port {port} of the host's loopback"), origin));
        }
        rows
    }

    fn variable_rows(&self) -> Vec<Row> {
        self.environment
            .iter()
            .map(|(name, rule)| row("set", name.display(), &rule.origin))
            .collect()
    }

    fn credential_rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for secret in &self.credentials.secrets {
            let one = |it: &Use| row("lend", format!("{}, for {it}", secret.name), &secret.origin);
            rows.extend(secret.uses.iter().map(one));
        }
        rows.dedup_by(|one, other| one.subject == other.subject);
        let origin = Origin::Flag("--sign".into());
        rows.extend(
            self.credentials
                .signer
                .iter()
                .map(|_| row("lend", "your key, to sign for git", &origin)),
        );
        rows
    }

    fn limit_rows(&self) -> Vec<Row> {
        let one = |(&resource, rule): (&Resource, &Rule<u64>)| {
            let limit = Limit { resource, amount: rule.value };
            row("limit", format!("{} {limit}", resource.key()), &rule.origin)
        };
        self.limits.iter().map(one).collect()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let words: Vec<_> = self
            .command
            .iter()
            .map(|word| format!("{:?}", clip(&word.to_string_lossy(), 60)))
            .collect();
        writeln!(out, "Project: {}", plain(&self.project.to_string_lossy()))?;
        writeln!(out, "Command: {}", plain(&words.join(" ")))?;
        let parts = [
            ("Files (all else is absent)", self.file_rows()),
            ("Network (all else is refused)", self.network_rows()),
            ("Variables (values are not shown)", self.variable_rows()),
        ];
        let others = [
            ("Credentials (they stay outside)", self.credential_rows()),
            ("Limits", self.limit_rows()),
            ("The ceiling", self.ceiling_rows()),
        ];
        for (heading, rows) in
            parts.into_iter().chain(others.into_iter().filter(|it| !it.1.is_empty()))
        {
            writeln!(out, "\n{heading}:")?;
            for Row { access, subject, source, origin } in rows {
                let what = source.map_or(subject.clone(), |it| format!("{subject} -> {it}"));
                writeln!(out, "  {access:<8} {:<48} ({})", plain(&what), plain(&origin))?;
            }
        }
        Ok(())
    }
}
