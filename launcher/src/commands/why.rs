//! `why`: what the plan says of one path, host or variable.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use blackwall_messages::{print_lines, say};
use blackwall_paths::{Host, ResolvedPath};
use blackwall_plan::{Access, Decision, Plan, Task};
use blackwall_policy::{Destination, Origin, Policy, Reason, Rule, Setting};

use crate::cli::Flags;

struct Answer {
    verdict: String,
    rule: String,
    /// Where the rule came from.
    from: String,
    /// What would change it.
    change: String,
}

fn answer(verdict: &str, rule: impl ToString, origin: &Origin, change: impl ToString) -> Answer {
    let from = match origin {
        Origin::Default(reason) => return by_default(verdict, rule, reason, change),
        Origin::Flag(flag) => format!("the flag {flag}"),
        other => other.to_string(),
    };
    Answer { verdict: verdict.to_owned(), rule: rule.to_string(), from, change: change.to_string() }
}

fn by_default(
    verdict: &str,
    rule: impl ToString,
    reason: impl std::fmt::Display,
    change: impl ToString,
) -> Answer {
    let from = format!("a default: {reason}");
    Answer { verdict: verdict.to_owned(), rule: rule.to_string(), from, change: change.to_string() }
}

pub fn run(flags: &Flags, subject: &OsStr) -> Result<()> {
    let host = Host::current()?;
    let policy = flags.load_policy(&host)?;
    let plan = Plan::make(&policy, &host, &Task::Command(Vec::new()))?;
    policy.trust_notes.iter().for_each(say);
    let text = subject.to_string_lossy();
    let is_file = Path::new(subject).symlink_metadata().is_ok();
    let shouted = !text.is_empty()
        && text.bytes().all(|it| it.is_ascii_uppercase() || it == b'_')
        && host.variable(&text).is_some();
    let (name, answer) = match (text.strip_prefix('$'), as_host(&text)) {
        (Some(name), _) if !is_file => (text.to_string(), of_variable(&plan, &host, name)),
        _ if shouted && !is_file => (format!("${text}"), of_variable(&plan, &host, &text)),
        (_, Some((destination, port))) if !is_file => {
            (format!("{destination}:{port}"), of_host(&plan, &policy, &destination, port))
        }
        _ => (text.to_string(), of_path(&plan, &policy, &host, &host.resolve(subject.as_ref()))),
    };
    Ok(print_lines([
        format!("{name}: {}", answer.verdict),
        format!("  rule:   {}", answer.rule),
        format!("  from:   {}", answer.from),
        format!("  change: {}", answer.change),
    ])?)
}

fn as_host(text: &str) -> Option<(Destination, u16)> {
    let bare = !text.starts_with(['.', '~'])
        && !text.contains('/')
        && (text.contains(['.', ':']) || text == "localhost");
    let bracketed =
        text.parse::<std::net::Ipv6Addr>().map_or_else(|_| text.to_owned(), |it| format!("[{it}]"));
    Destination::of_url(&if bare { format!("https://{bracketed}") } else { text.to_owned() })
}

fn of_variable(plan: &Plan, host: &Host, name: &str) -> Answer {
    let allowlist = "the allowlist of variables";
    match plan.environment.get(OsStr::new(name)) {
        Some(Rule { value, origin }) => {
            let verdict = if host.variables.get(OsStr::new(name)) == Some(value) {
                "passed in"
            } else {
                "set, to a value of its own"
            };
            answer(
                verdict,
                format!("set {name}"),
                origin,
                format!("--env {name}=VALUE gives it another value"),
            )
        }
        None if host.variable(name).is_none() => by_default(
            "not set, outside or inside",
            "none",
            allowlist,
            format!("--env {name}=VALUE sets it"),
        ),
        None => by_default(
            "withheld",
            "only listed variables get in",
            allowlist,
            format!("--env {name} passes it"),
        ),
    }
}

fn of_host(plan: &Plan, policy: &Policy, destination: &Destination, port: u16) -> Answer {
    let Some(rules) = &plan.network else {
        let origin = policy.network.as_ref().map_or(Reason::Proxy.into(), |it| it.origin.clone());
        return answer("refused", "--net none", &origin, "--net filtered, and then allow it");
    };
    let deny = format!("--deny-host {destination} refuses it");
    match rules.decide(destination, port) {
        Decision::Denied(pattern, origin) => answer(
            "refused",
            format!("--deny-host {pattern}"),
            origin,
            "drop that rule: it beats every grant",
        ),
        Decision::HostPort(origin) => {
            answer("allowed", format!("--host-port {port}"), origin, deny)
        }
        Decision::Allowed(pattern, origin) => {
            let verdict = if matches!(destination, Destination::Name(_)) {
                "allowed, if its address is public or allowed too"
            } else {
                "allowed"
            };
            answer(verdict, format!("--allow-host {pattern}"), origin, deny)
        }
        Decision::Public(origin) => {
            answer("allowed, if its address is public", "--net public", origin, deny)
        }
        Decision::Unlisted => {
            let wanted = |it: &Rule<Setting>| matches!(&it.value, Setting::AllowHost(it) if it.matches(destination, port));
            let trust =
                if policy.left_out.iter().any(wanted) { "`blackwall trust` or " } else { "" };
            let change =
                format!("{trust}{} allows it", blackwall_policy::flag_for(destination, port));
            by_default("refused", "only listed hosts are reached", "the allowlist of hosts", change)
        }
    }
}

fn of_path(plan: &Plan, policy: &Policy, host: &Host, route: &ResolvedPath) -> Answer {
    let view = &plan.view;
    // A link that is not there inside ends the way before its target matters.
    let broken = route.links.iter().map(|link| &link.at).find(|at| {
        !view.shows(at) && !view.at(at).is_some_and(|it| matches!(it.value, Access::Link(_)))
    });
    let path = broken.unwrap_or(&route.real);
    let quote = |path: &Path| host.quoted(path);
    let name = quote(path);
    let grant = format!("-r {name} shows it, and -w {name} opens it");
    if let Some((denied, origin)) =
        path.ancestors().find_map(|above| plan.denials.get_key_value(above))
        && view.governing(path).is_none_or(|rule| {
            !matches!(rule.value, Access::Mapped { .. } | Access::Devices | Access::Processes)
        })
    {
        let change = if origin.is_asked_for() {
            "drop that rule: it beats every grant"
        } else {
            "nothing shows it"
        };
        return answer("hidden", format!("--deny {}", quote(denied)), origin, change);
    }
    let Some((at, Rule { value, origin })) = view.nearest(path) else {
        return by_default(
            "absent",
            "only what is granted is there",
            "the sandbox's own root",
            grant,
        );
    };
    let rule = |verb: &str| format!("{verb} {}", quote(at));
    let narrow = format!("--deny-write {name} makes it read-only, and --deny {name} hides it");
    match value {
        Access::Write | Access::Pinned => answer("writable", rule("write"), origin, narrow),
        Access::Sealed | Access::Read
            if origin.is_asked_for() && policy.deny_write.iter().any(|it| it.origin == *origin) =>
        {
            answer(
                "read-only",
                rule("--deny-write"),
                origin,
                "drop that rule: it beats every grant",
            )
        }
        Access::Sealed if at.ends_with(".git") => answer(
            "read-only",
            rule("sealed"),
            origin,
            format!("--git commit allows commits, and -w {} opens it all", quote(at)),
        ),
        Access::Sealed | Access::Shadowed(_) => {
            answer("read-only", rule("sealed"), origin, format!("-w {} opens it", quote(at)))
        }
        Access::Read => answer(
            "read-only",
            rule("read"),
            origin,
            format!("-w {name} opens it, and --deny {name} hides it"),
        ),
        Access::Mapped { writable: false, .. } => {
            answer("read-only", rule("read"), origin, format!("--deny {name} hides it"))
        }
        Access::File(_) => answer(
            "replaced, by a read-only file with no secret in it",
            rule("made"),
            origin,
            grant,
        ),
        Access::Cache { warm: None, .. } => answer(
            "absent: a cache that is private to the project stands there",
            rule("cache"),
            origin,
            grant,
        ),
        Access::Cache { .. } => answer(
            "readable, and writes go to a copy that is private to the project",
            rule("cache"),
            origin,
            format!("-w {0} gives the host's own, and --deny {0} hides it", quote(at)),
        ),
        Access::Mapped { .. } => answer(
            "private: the agent's state for this project stands there",
            rule("write"),
            origin,
            grant,
        ),
        Access::Socket => answer(
            "reachable, as a socket",
            rule("socket"),
            origin,
            format!("--deny {name} hides it"),
        ),
        Access::Scratch => {
            answer("private: it starts empty, and is gone at exit", rule("private"), origin, grant)
        }
        Access::Devices | Access::Processes => answer(
            "private: the sandbox has its own",
            rule("private"),
            origin,
            "nothing shows the host's",
        ),
        Access::Frozen { .. } if at == path => answer(
            "read-only, and only the names that it holds at the launch are there",
            rule("frozen"),
            origin,
            "naming the absent file that it guards with -w, or dropping its denial, lifts that",
        ),
        Access::Frozen { .. } => answer(
            "absent, and it cannot be made",
            rule("frozen"),
            origin,
            "make it outside, before the launch",
        ),
        Access::Hidden => answer("hidden", rule("hidden"), origin, "nothing shows it"),
        Access::Empty | Access::Link(_) if view.has_entries_in(path) => {
            answer("absent, but for what is granted in it", rule("empty"), origin, grant)
        }
        Access::Empty | Access::Link(_) => answer("absent", rule("empty"), origin, grant),
    }
}
