//! What the plan says of one path.

use std::path::Path;

use blackwall_paths::{Host, ResolvedPath};
use blackwall_plan::{Access, Plan};
use blackwall_policy::{Policy, Reason, Rule, Setting};

use super::{Answer, answer, by_default};

const DROP_IT: &str = "drop that rule: it beats every grant";

pub(super) fn of_path(plan: &Plan, policy: &Policy, host: &Host, route: &ResolvedPath) -> Answer {
    let (answer, path) = (without_ceiling(plan, policy, host, route), &route.real);
    let grants = [("-r ", Setting::Read(path.clone())), ("-w ", Setting::Write(path.clone()))];
    let is_suggested =
        |flag: &str| answer.change.contains(flag) && (flag == "-w " || !plan.view.shows(path));
    let grants = grants.into_iter().filter(|it| is_suggested(it.0)).map(|it| it.1).collect();
    Answer { grants, ..answer }
}

fn without_ceiling(plan: &Plan, policy: &Policy, host: &Host, route: &ResolvedPath) -> Answer {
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
        let change = if origin.is_asked_for() { DROP_IT } else { "nothing shows it" };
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
    let is_write_denied =
        origin.is_asked_for() && policy.deny_write.iter().any(|it| it.origin == *origin);
    match value {
        Access::Write | Access::Pinned if plan.is_drafted(path) => answer(
            "writable in the draft, and yours changes only with `blackwall apply`",
            rule("draft"),
            origin,
            narrow,
        ),
        Access::Held => answer(
            "sealed: a write goes to a private copy, and is held until `blackwall apply`",
            rule("sealed"),
            origin,
            format!("-w {0} opens it, and -r {0} makes it read-only", quote(at)),
        ),
        Access::Write | Access::Pinned => answer("writable", rule("write"), origin, narrow),
        Access::Sealed | Access::Read if is_write_denied => {
            answer("read-only", rule("--deny-write"), origin, DROP_IT)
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
        Access::Read | Access::Index { .. } => answer(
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
        Access::Private { .. } if *origin == Reason::NewRepository.into() => answer(
            "private: `git init` works there, and `blackwall apply` brings the commits over",
            rule("kept"),
            origin,
            format!("-w {} opens yours, and --git read-only closes this one", quote(at)),
        ),
        Access::Private { .. } => answer(
            "private: it is writable, and kept for this project; yours is not there",
            rule("kept"),
            origin,
            if origin.is_asked_for() { "drop that rule".to_owned() } else { grant },
        ),
        Access::Absent => answer(
            "absent, and the run ends if it appears",
            rule("absent"),
            origin,
            format!("-w {} opens it", quote(at.parent().unwrap_or(at))),
        ),
        Access::Device => answer("usable, as a device", rule("device"), origin, "drop --gpu"),
        Access::Socket => answer(
            "reachable, as a socket",
            rule("socket"),
            origin,
            format!("--deny {name} hides it"),
        ),
        Access::Scratch if plan.is_for_mac() && !at.starts_with(&host.home.real) => answer(
            "denied: $TMPDIR is a private folder in its place",
            rule("private"),
            origin,
            format!("have the program obey TMPDIR; -w {name} opens the host's"),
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
        Access::Frozen { .. } => {
            let (verdict, change) = match at == path {
                true => (
                    "read-only, and only the names that it shows at the launch are there",
                    "naming the absent file that it guards with -w, or dropping its denial, lifts that",
                ),
                false => ("absent, and it cannot be made", "make it outside, before the launch"),
            };
            match is_write_denied {
                true => answer(verdict, rule("--deny-write"), origin, DROP_IT),
                false => answer(verdict, rule("frozen"), origin, change),
            }
        }
        Access::Hidden => answer("hidden", rule("hidden"), origin, "nothing shows it"),
        Access::Empty | Access::Link(_) if view.has_entries_in(path) => {
            answer("absent, but for what is granted in it", rule("empty"), origin, grant)
        }
        Access::Empty | Access::Link(_) => answer("absent", rule("empty"), origin, grant),
    }
}
