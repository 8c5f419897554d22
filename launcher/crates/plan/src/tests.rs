//! The three steps against each other. The command line's tests hold them to a model of the policy.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use blackwall_policy::{Git, Origin, Reason, Rule, Setting, Variable};

use super::*;

const LENT: &str = "a-token-that-is-lent";

/// A lived-in home, and a policy with a rule of most kinds.
struct Case {
    home: PathBuf,
    policy: Policy,
    facts: Facts,
    _folder: tempfile::TempDir,
}

impl Case {
    fn new() -> Self {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let home = folder.path().canonicalize().unwrap();
        for file in [
            "p/.git/config",
            "p/.git/HEAD",
            "p/.git/refs/x",
            "p/.env",
            "p/docs/a",
            "p/deep/er/key",
            "p/vendor/a",
            "p/.vscode/a",
            "p/scripts/rc",
            "shared/a",
            ".ssh/key",
            ".claude/skills/one/a",
            ".claude/skills/two/a",
            ".cargo/registry/a",
        ] {
            fs::create_dir_all(home.join(file).with_file_name("")).unwrap();
            fs::write(home.join(file), "").unwrap();
        }
        symlink("scripts/rc", home.join("p/.envrc")).unwrap();
        let mut policy = Policy::default();
        for value in [
            Setting::Read("~/shared".into()),
            Setting::Read("docs".into()),
            Setting::Deny(".env".into()),
            Setting::Deny("deep/er/key".into()),
            Setting::Deny(".vscode/absent".into()),
            Setting::Deny("~/.claude/skills/one".into()),
            Setting::Deny("~/.cargo/registry/a".into()),
            Setting::DenyWrite("vendor".into()),
            Setting::AllowHost("a.example".parse().unwrap()),
            Setting::DenyHost("b.example".parse().unwrap()),
            Setting::Env(Variable::parse("TOKEN=hunter2".as_ref()).unwrap()),
            Setting::Secret("LENT=lent.example".parse().unwrap()),
            Setting::Preset("rust", true),
            Setting::Git(Git::Commit),
            Setting::As("claude".into()),
        ] {
            policy.add(Rule { origin: Origin::Flag(value.flag()), value });
        }
        let host = Host::new(BTreeMap::from([("LENT".into(), LENT.into())]), home.join("p"), &home);
        let layers = Layers::of(&policy, &host, &Task::Shell).unwrap();
        let facts = discover(&policy, &host, &Task::Shell, layers.as_ref()).unwrap();
        Self { home, policy, facts, _folder: folder }
    }

    fn plan(&self) -> Plan {
        resolve(&self.policy, &self.facts, &Task::Shell).unwrap()
    }

    fn assert_refused(&self, plan: &Plan, complaint: &str) {
        let error = format!("{:#}", verify(&self.policy, &self.facts, plan).expect_err(complaint));
        assert!(
            error.contains("does not match the policy") && error.contains(complaint),
            "{error}"
        );
    }
}

#[test]
fn resolving_needs_only_the_facts_and_not_their_order() {
    let mut case = Case::new();
    let first = case.plan();
    verify(&case.policy, &case.facts, &first).unwrap();
    fs::remove_dir_all(&case.home).unwrap();
    let Facts { found, denials, .. } = &mut case.facts;
    found.grants.reverse();
    found.seals.reverse();
    found.hosts.reverse();
    denials.reverse();
    assert_eq!(serde_json::to_value(case.plan()).unwrap(), serde_json::to_value(first).unwrap());
}

#[test]
fn a_serialised_plan_holds_no_variables_value() {
    let text = serde_json::to_string(&Case::new().plan()).unwrap();
    assert!(text.contains("TOKEN") && !text.contains("hunter2") && !text.contains(LENT));
}

#[test]
fn a_view_that_is_too_open_is_refused() {
    let case = Case::new();
    let mapped =
        |source: &str, writable| Some(Access::Mapped { source: case.home.join(source), writable });
    let private = |source: &str, guarded| {
        Some(Access::Private { source: case.home.join(source), is_file: false, guarded })
    };
    for (path, access, complaint) in [
        ("p/.env", None, "is denied"),
        ("p/.env", Some(Access::Sealed), "is denied"),
        ("p/.env/part", Some(Access::Read), "is denied"),
        ("p/.vscode", Some(Access::Sealed), "is denied"),
        ("p/vendor", Some(Access::Pinned), "is denied"),
        (".claude/skills", mapped(".claude/skills", false), "is denied"),
        (
            ".cargo/registry",
            Some(Access::Cache { name: "x", warm: Some(case.home.join(".cargo/registry")) }),
            "is denied",
        ),
        ("p/.mcp.json", None, "must be sealed"),
        ("p/scripts/rc", None, "must be sealed"),
        ("p/.git/hooks", Some(Access::Write), "must be sealed"),
        ("p/.envrc", None, "can be replaced"),
        ("p/deep", None, "can be replaced"),
        ("p/.idea", Some(Access::Read), "is not guarded"),
        ("p/docs", None, "more open"),
        ("p/docs", Some(Access::Held), "may not be copied"),
        ("p/.vscode", Some(Access::Held), "is denied"),
        ("shared", Some(Access::Write), "more open"),
        (".ssh", Some(Access::Read), "more open"),
        (".ssh/agent", Some(Access::Socket), "more open"),
        ("p/docs", private("elsewhere", true), "more open"),
        ("p/docs", private("elsewhere", false), "is not guarded"),
        ("/dev/dri/card0", Some(Access::Device), "more open"),
        (".claude/keys", mapped(".ssh", false), "more open"),
        (".claude", mapped("shared", true), "more open"),
    ] {
        let (mut plan, path) = (case.plan(), case.home.join(path));
        match access {
            Some(access) => plan.view.set(path, access, Reason::Internal.into()),
            None => plan.view.remove(&path),
        }
        case.assert_refused(&plan, complaint);
    }
}

#[test]
fn a_network_or_an_environment_that_is_too_open_is_refused() {
    const ORIGIN: Origin = Origin::Default(Reason::Internal);
    let case = Case::new();
    for (change, complaint) in [
        (
            (|it| it.allow("c.example".parse().unwrap(), ORIGIN)) as fn(&mut NetworkRules),
            "c.example is allowed",
        ),
        (|it| it.allow("localhost:22".parse().unwrap(), ORIGIN), "port 22 of the host"),
        (|it| it.denied.clear(), "b.example is not refused"),
        (|it| it.public = Some(ORIGIN), "every public address"),
        (|it| it.shared_loopback = Some(ORIGIN), "loopback is shared"),
        (|it| it.system_trust = Some(ORIGIN), "trust service"),
        (|it| it.any_listener = Some(ORIGIN), "any port can be bound"),
        (
            |it| it.published.extend([(80, Rule { value: 80, origin: ORIGIN })]),
            "port 80 is published",
        ),
    ] {
        let mut plan = case.plan();
        change(plan.network.as_mut().unwrap());
        case.assert_refused(&plan, complaint);
    }
    let mut plan = case.plan();
    plan.environment.insert("SECRET".into(), Rule { value: "x".into(), origin: ORIGIN });
    case.assert_refused(&plan, "$SECRET gets in");
}

#[test]
fn a_token_that_gets_in_or_is_lent_too_widely_is_refused() {
    const ORIGIN: Origin = Origin::Default(Reason::Internal);
    let case = Case::new();
    for (change, complaint) in [
        (
            (|it| {
                drop(
                    it.environment
                        .insert("LENT".into(), Rule { value: LENT.into(), origin: ORIGIN }),
                )
            }) as fn(&mut Plan),
            "$LENT gets in, in $LENT",
        ),
        (|it| it.view.set("/etc/x", Access::File(LENT.into()), ORIGIN), "$LENT gets in, in /etc/x"),
        (
            |it| {
                it.credentials
                    .secrets
                    .iter_mut()
                    .flat_map(|it| &mut it.uses)
                    .for_each(|it| it.port = 8443)
            },
            "$LENT is lent for lent.example",
        ),
        (
            |it| it.credentials.signer = Some(credentials::Signer::OpenPgp(Vec::new())),
            "your key signs",
        ),
    ] {
        let mut plan = case.plan();
        change(&mut plan);
        case.assert_refused(&plan, complaint);
    }
}

#[test]
fn a_plan_is_refused_under_a_stricter_policy_than_it_was_made_for() {
    for (setting, complaint) in [
        (Setting::Deny("docs".into()), "the denial of docs is lost"),
        (Setting::Git(Git::ReadOnly), "open for commits"),
        (Setting::Private("docs".into()), "docs is not private"),
        (
            Setting::Limit(blackwall_policy::Resource::Time.parse("1").unwrap()),
            "time-limit is lost",
        ),
        (Setting::Net(blackwall_policy::Network::None), "there is a network"),
        (Setting::Draft(blackwall_policy::Draft::Named("a".into())), "--draft is lost"),
    ] {
        let mut case = Case::new();
        let plan = case.plan();
        case.policy.add(Rule { value: setting, origin: Reason::Internal.into() });
        case.assert_refused(&plan, complaint);
    }
}

#[test]
fn a_plan_beyond_the_ceiling_is_refused() {
    for (text, complaint) in [
        ("at-most.read = ['.']", "-r /"),
        ("at-most.write = ['~/shared']", "-w /"),
        ("at-most.allow-host = ['b.example']", "--allow-host"),
        ("at-most.env = []", "--env TOKEN"),
        ("at-most.secret = []", "--secret LENT"),
        ("at-most.git = 'read-only'", "--git commit"),
        ("at-most.as = ['codex']", "--as claude"),
        ("always.deny = ['~/shared']", "is lost"),
        ("always.max-memory = '1G'", "is lost"),
    ] {
        let mut case = Case::new();
        let (plan, host) =
            (case.plan(), Host::new(BTreeMap::new(), case.home.join("p"), &case.home));
        case.policy.ceiling = Some(parse_ceiling("/ceiling".as_ref(), text, &host).unwrap().into());
        case.assert_refused(&plan, complaint);
    }
}
