//! `why`: what the plan says of one path, host, port, program or variable.

mod ceiling;
mod path;

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use blackwall_confine::seatbelt::{self, Tag};
use blackwall_messages::{counted, print_lines, say};
use blackwall_paths::{Host, ResolvedPath};
use blackwall_plan::{Access, Decision, Plan, Task, left_out_notes};
use blackwall_policy::{
    Destination, HostPattern, Network, Origin, Policy, Reason, Rule, Setting, Variable,
};
use path::of_path;

use crate::cli::Flags;

struct Answer {
    verdict: String,
    rule: String,
    /// Where the rule came from.
    from: String,
    /// What would change it.
    change: String,
    /// The rules that would open it further, the least first.
    grants: Vec<Setting>,
}

fn answer(verdict: &str, rule: impl ToString, origin: &Origin, change: impl ToString) -> Answer {
    let from = match origin {
        Origin::Default(reason) => return by_default(verdict, rule, reason, change),
        Origin::Flag(flag) => format!("the flag {flag}"),
        other => other.to_string(),
    };
    Answer { from, ..by_default(verdict, rule, "", change) }
}

fn by_default(
    verdict: &str,
    rule: impl ToString,
    reason: impl std::fmt::Display,
    change: impl ToString,
) -> Answer {
    let from = format!("a default: {reason}");
    let (rule, change) = (rule.to_string(), change.to_string());
    Answer { verdict: verdict.to_owned(), rule, from, change, grants: Vec::new() }
}

pub fn run(flags: &Flags, subject: &OsStr) -> Result<()> {
    let host = Host::current()?;
    let policy = flags.load_policy(&host)?;
    let plan = Plan::make(&policy, &host, &Task::Command(Vec::new()))?;
    policy.trust_notes.iter().for_each(say);
    policy.ceiling.iter().flat_map(|it| left_out_notes(it, &policy.excess)).for_each(say);
    let text = subject.to_string_lossy();
    let is_file = Path::new(subject).symlink_metadata().is_ok();
    let (name, answer) =
        (!is_file).then(|| of_other(&plan, &policy, &host, &text)).flatten().unwrap_or_else(|| {
            (text.to_string(), of_path(&plan, &policy, &host, &host.resolve(subject.as_ref())))
        });
    let change = ceiling::change(&answer, &plan, &host);
    Ok(print_lines(
        [
            format!("{name}: {}", answer.verdict),
            format!("  rule:   {}", answer.rule),
            format!("  from:   {}", answer.from),
            format!("  change: {change}"),
        ]
        .into_iter()
        .chain(logged(&plan, &host, &text)),
    )?)
}

/// On a Mac, what the system's log says of this path or port.
fn logged(plan: &Plan, host: &Host, subject: &str) -> Option<String> {
    let tag = plan.is_for_mac().then(|| Tag::of_project(&plan.project))?;
    let (path, port) = (host.resolve(subject.as_ref()).real, format!(":{subject}"));
    let mut denials = seatbelt::log::denials(&tag, 60, Duration::from_secs(5)).ok()?;
    denials.retain(|it| {
        it.file(&host.home.real).is_some_and(|it| it.starts_with(&path))
            || it.target.ends_with(&port)
    });
    let last = denials.last()?;
    Some(format!(
        "  log:    {} in the last hour; the last was {} by {}",
        counted(denials.len(), "refusal"),
        last.operation,
        last.program
    ))
}

/// The name and the answer for a word that is no file here, if it looks like anything but a path.
fn of_other(plan: &Plan, policy: &Policy, host: &Host, text: &str) -> Option<(String, Answer)> {
    let is_shouted = text.starts_with(|it: char| it.is_ascii_uppercase())
        && text.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_')
        && (text.contains('_') || host.variable(text).is_some());
    if let Some(name) = text.strip_prefix('$').or(is_shouted.then_some(text)) {
        let is_withheld = !plan.environment.contains_key(OsStr::new(name));
        let grant = Setting::Env(Variable { name: name.into(), value: None });
        let grants = Vec::from_iter(is_withheld.then_some(grant));
        return Some((format!("${name}"), Answer { grants, ..of_variable(plan, host, name) }));
    }
    if let Ok(port @ 1..) = text.parse::<u16>() {
        return Some((format!("port {port}"), of_port(plan, policy, port)));
    }
    if let Some((destination, port)) = as_git_remote(text).or_else(|| as_host(text)) {
        return Some((format!("{destination}:{port}"), of_host(plan, policy, &destination, port)));
    }
    of_program(plan, policy, host, text).map(|it| (format!("the program {text}"), it))
}

/// As in `git@example.org:team/app.git`, or an `ssh://` URL.
fn as_git_remote(text: &str) -> Option<(Destination, u16)> {
    let (host, port) = match text.strip_prefix("ssh://") {
        Some(rest) => {
            let host = rest.split('/').next()?.rsplit('@').next()?;
            host.rsplit_once(':')
                .map_or(Some((host, 22)), |(host, port)| Some((host, port.parse().ok()?)))?
        }
        None => (text.split_once(':')?.0.split_once('@').filter(|it| !it.0.contains('/'))?.1, 22),
    };
    Some((Destination::parse(host).ok()?, port))
}

fn of_port(plan: &Plan, policy: &Policy, port: u16) -> Answer {
    let mut published = plan.network.iter().flat_map(|rules| &rules.published);
    if let Some((on_host, inside)) =
        published.find(|(on_host, inside)| port == **on_host || port == inside.value)
    {
        let verdict =
            format!("published: the host's port {on_host} leads to {} inside", inside.value);
        return answer(
            &verdict,
            format!("--publish {on_host}:{}", inside.value),
            &inside.origin,
            "drop that rule",
        );
    }
    let mut answer = of_host(plan, policy, &Destination::Name("localhost".into()), port);
    if plan.network.as_ref().is_some_and(|rules| !rules.host_ports.contains_key(&port)) {
        let why = if plan.is_for_mac() {
            "it can be neither bound nor reached"
        } else {
            "the sandbox has a loopback of its own"
        };
        answer.verdict = format!("refused: {why}");
        answer.change = format!(
            "--host-port {port} opens the host's, and --publish {port} shows the sandbox's"
        );
    }
    answer
}

/// Programs such as Docker's only ask a service outside, so what counts is its socket.
fn of_program(plan: &Plan, policy: &Policy, host: &Host, name: &str) -> Option<Answer> {
    let is_client = ["docker", "podman"].contains(&name);
    let mut paths = host.search_path().filter(|_| !name.contains('/')).map(|it| it.join(name));
    let program = paths.find(|it| it.is_file()).map(|it| ResolvedPath::of(&it));
    if is_client {
        let mut granted = plan.view.entries().filter(|(_, rule)| rule.value == Access::Socket);
        let socket = granted.find(|(path, _)| path.to_string_lossy().contains(name));
        return Some(match socket {
            Some((path, rule)) => answer(
                "it reaches its service, and so the sandbox confines nothing",
                format!("--socket {}", host.quoted(path)),
                &rule.origin,
                "drop that rule",
            ),
            None => by_default(
                "it cannot reach its service, or start containers itself",
                "the host's sockets are out of reach",
                "the sandbox's own root",
                "start the container outside and add --host-port; --socket for its socket would let the sandbox run anything outside",
            ),
        });
    }
    let program = program?;
    let mut answer = of_path(plan, policy, host, &program);
    let runs = if plan.view.shows(&program.real) { "runs" } else { "does not run" };
    answer.verdict = format!("{runs} inside; {} is {}", host.short(&program.real), answer.verdict);
    Some(answer)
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
        let grants = vec![Setting::Net(Network::Filtered)];
        return Answer {
            grants,
            ..answer("refused", "--net none", &origin, "--net filtered, and then allow it")
        };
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
            let grants = vec![Setting::AllowHost(HostPattern::exactly(destination.clone(), port))];
            let rule = "only listed hosts are reached";
            Answer { grants, ..by_default("refused", rule, "the allowlist of hosts", change) }
        }
    }
}
