//! The few lines that tell an agent what it can and cannot do.

use blackwall_reports::text::{clip, plain};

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
    let git = if !plan.open_repositories.is_empty() {
        "You can commit. Git's config and hooks, and agent and editor settings, are read-only."
    } else if plan.view.is_writable(&plan.project.join(".git")) {
        "Agent and editor settings in the project are read-only."
    } else {
        "In the project, .git and agent and editor settings are read-only: you can read history, \
         and the user commits. No new repository can be made. Commands that write to .git fail, so use \
         `git show HEAD:FILE > FILE` for restore, plain mv and rm, `git diff > /tmp/p; git apply -R /tmp/p` \
         for stash, `git ls-remote` for fetch, `pre-commit run --files FILE...`, and jj --ignore-working-copy."
    };
    format!(
        "You are running inside Blackwall, a sandbox that the user chose.\n\
         You can write only to a private {temporary} and to: {writable}. Most of the home folder is absent, \
         but ~/.config and ~/.local/share are yours. A denied file looks empty.\n\
         {git}\n\
         The network is reached only through the proxy in HTTPS_PROXY. Allowed hosts: {}.\n\
         \"{refusal}\", a missing file in the home, or a 403 from the proxy is the \
         sandbox at work. Do not try to get round it. Tell the user what you need: they can run \
         `blackwall allow HOST`, or `--publish PORT` or `--host-port PORT` after allow, in another terminal, which counts at once, or start blackwall \
         again with -r PATH, -w PATH or --git commit.",
        list(hosts.collect())
    )
}
