//! The few lines that tell an agent what it can and cannot do.

use blackwall_policy::Reason;
use blackwall_reports::text::{clip, plain};

use crate::credentials::Requests;
use crate::{Access, NetworkRules, Plan};

const LIST_LIMIT: usize = 1000;

pub fn write(plan: &Plan) -> String {
    let list = |items: Vec<String>| {
        if items.is_empty() {
            "none".to_owned()
        } else {
            clip(&plain(&items.join(", ")), LIST_LIMIT)
        }
    };
    let writable = list(
        plan.view
            .paths(|access| *access == Access::Write)
            .map(|path| format!("{path:?}"))
            .collect(),
    );
    let hosts = plan.network.iter().flat_map(NetworkRules::reachable);
    let (temporary, refusal) = if plan.is_for_mac() {
        ("$TMPDIR", "Operation not permitted")
    } else {
        ("/tmp", "Read-only file system")
    };
    let (denied, ports) = if plan.is_for_mac() {
        ("cannot be opened", own_ports(plan))
    } else {
        ("looks empty", String::new())
    };
    let git = plan.project.join(".git");
    let git = if plan.draft.is_some() {
        "The project is a draft: the user reviews your changes and commits, and then applies them. A folder that \
         was there at the start cannot be renamed in one step, so for `git mv DIR` use plain mv and `git add -A`."
    } else if !plan.open_repositories.is_empty() {
        "You can commit. Git's config and hooks are read-only."
    } else if plan.view.is_writable(&git) {
        "You can use git."
    } else if plan.view.at(&git).is_some_and(|it| it.origin == Reason::NewRepository.into()) {
        "You can `git init` and commit. The user brings the commits over with `blackwall apply`."
    } else {
        "In the project, .git is read-only: you can read history, \
         and the user commits. No new repository can be made. Commands that write to .git fail, so use \
         `git show HEAD:FILE > FILE` for restore, plain mv and rm, `git diff > /tmp/p; git apply -R /tmp/p` \
         for stash, `git ls-remote` for fetch, `pre-commit run --files FILE...`, and jj --ignore-working-copy."
    };
    let settings = if plan.draft.is_some() {
        ""
    } else if plan.view.paths(|it| *it == Access::Held).next().is_some() {
        " What you write in agent and editor folders, such as .claude, is held until the user runs \
         `blackwall apply`. Files such as .mcp.json and .envrc are read-only."
    } else {
        " Agent and editor settings in the project are read-only."
    };
    format!(
        "You are running inside Blackwall, a sandbox that the user chose.\n\
         You can write only to a private {temporary} and to: {writable}. Most of the home folder is absent, \
         but ~/.config and ~/.local/share are yours. A denied file {denied}.\n\
         {git}{settings}\n\
         The network is reached only through the proxy in HTTPS_PROXY. Allowed hosts: {}.{}{ports}\n\
         \"{refusal}\", a missing file in the home, or a 403 from the proxy is the \
         sandbox at work. Do not try to get round it. Tell the user what you need: they can run \
         `blackwall allow HOST`, or `--publish PORT` or `--host-port PORT` after allow, in another terminal, which counts at once, or start blackwall \
         again with -r PATH, -w PATH, --git commit or --draft.",
        list(hosts.collect()),
        credentials(plan)
    )
}

/// On a Mac, a server has only the ports that it is given.
fn own_ports(plan: &Plan) -> String {
    let Some(rules) = plan.network.as_ref().filter(|it| it.shared_loopback.is_none()) else {
        return String::new();
    };
    let ports: Vec<_> = rules.published.keys().map(u16::to_string).collect();
    format!(
        " A server of yours must listen on 127.0.0.1, at one of these ports: {}. A new port needs a new launch.",
        if ports.is_empty() { "none".into() } else { clip(&ports.join(", "), LIST_LIMIT) }
    )
}

fn credentials(plan: &Plan) -> String {
    let mut words = String::new();
    for secret in plan.credentials.secrets.iter().filter(|it| it.origin.is_asked_for()) {
        for place in &secret.uses {
            match &place.scope {
                Requests::Repository(rule) if place.host.to_string().starts_with("api.") => {
                    let name = &rule.repository;
                    words += &format!(
                        " On GitHub you can fetch and read {name}. GraphQL is refused, so for `gh pr` and `gh issue` use REST, as in `gh api repos/{name}/pulls`."
                    );
                    if let Some(branches) = &rule.branches {
                        words += &format!(
                            " You can push to the branches {branches}, open a pull request with `gh api repos/{name}/pulls -f head=BRANCH -f base=BASE -f title=TITLE`, and comment with `gh api repos/{name}/issues/N/comments -f body=TEXT`."
                        );
                    }
                }
                Requests::Any => {
                    words += &format!(
                        " {} holds a stand-in, which works in the authentication header of a request to {}.",
                        secret.name, place.host
                    )
                }
                _ => {}
            }
        }
    }
    clip(&plain(&words), 2 * LIST_LIMIT)
}
