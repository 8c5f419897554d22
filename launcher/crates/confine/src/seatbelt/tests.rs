//! The profile against the plan, by way of the model.

use std::collections::BTreeMap;
use std::fs;

use blackwall_paths::Host;
use blackwall_plan::{NetworkRules, Task};
use blackwall_policy::{Policy, Setting};
use blackwall_seatbelt::{Model, Object};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const RUN: &str = "/private/tmp/blackwall-XXXXXX";
/// `@` stands for an awkward name.
const FOLDERS: [&str; 10] = [
    "",
    "@",
    "@/b",
    "@x",
    "work",
    "work/p",
    "work/p/@",
    "work/p/@/deep",
    "work/p/.vscode",
    "work/p2",
];
const ABSENT: [&str; 3] = ["@/absent", "work/p/out/absent", "work/p/.envrc"];
const PROTECTED: [&str; 5] = [
    "work/p/.git/hooks/x",
    ".bashrc",
    ".ssh/id",
    ".claude/settings.json",
    "Library/LaunchAgents/x",
];

fn profile_of(plan: &Plan) -> Profile {
    let surroundings = Surroundings { proxy_port: PROXY_PORT, ..Default::default() };
    Profile::of(&Arrangement::of(plan, RUN.as_ref()).unwrap(), plan.network.as_ref(), &surroundings)
}

fn model_of(plan: &Plan) -> Model {
    Model::of(&print(plan).unwrap(), profile_of(plan).parameters()).unwrap()
}

fn resolve(home: &Path, settings: impl IntoIterator<Item = Setting>) -> Result<Plan> {
    let mut policy = Policy { backend: Some(Backend::Seatbelt), ..Policy::default() };
    settings
        .into_iter()
        .for_each(|value| policy.add(Rule { value, origin: Origin::Flag("-".into()) }));
    let plan =
        Plan::make(&policy, &Host::new(BTreeMap::new(), home.join("work/p"), home), &Task::Shell)?;
    Ok(Plan { caches: "/CACHES".into(), ..plan })
}

fn some(paths: Vec<&'static str>) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(paths), 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn the_profile_allows_what_the_plan_does_and_no_more(
        name in r#"([ "\\();=\n#'é\[\]$-]|\)\(allow default\)){1,6}"#,
        read in some(FOLDERS.into()),
        write in some(FOLDERS.into()),
        deny in some([&FOLDERS[1..4], &FOLDERS[6..], &ABSENT].concat()),
        deny_write in some([&FOLDERS[1..], &ABSENT].concat()),
    ) {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap().join("home");
        let at = |path: &&str| home.join(path.replace('@', &name)).components().collect::<PathBuf>();
        FOLDERS.iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
        let lists = [(read, Setting::Read as fn(_) -> _), (write, Setting::Write as _), (deny, Setting::Deny as _), (deny_write, Setting::DenyWrite as _)];
        let plan = resolve(&home, lists.iter().flat_map(|(paths, setting)| paths.iter().map(at).map(setting))).unwrap();
        let (model, view) = (model_of(&plan), &plan.view);

        for path in FOLDERS.iter().chain(&ABSENT).chain(&PROTECTED).map(at) {
            let file = path.join("file");
            prop_assert_eq!(model.can("file-read-data", &file), view.shows(&file), "{:?}", file);
            for operation in ["file-write-create", "file-write-data", "file-write-unlink", "file-write-mode", "file-link"] {
                prop_assert_eq!(model.can(operation, &file), view.is_writable(&file), "{} {:?}", operation, file);
            }
            prop_assert!(view.is_writable(&path) || !model.can("file-write-create", &path), "{path:?}");
            prop_assert!(!model.allows("network-outbound", Object::Socket(&file)));
        }
        for above in view.paths(Access::is_guard).flat_map(Path::ancestors) {
            prop_assert!(!model.allows("file-write-unlink", Object::File(above)), "{above:?} can be renamed");
        }
    }
}

#[test]
fn an_agents_state_and_the_caches_are_reached_through_its_own_home() {
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path().canonicalize().unwrap();
    ["work/p", ".claude/skills", ".claude/projects", ".cargo/registry"]
        .iter()
        .for_each(|it| fs::create_dir_all(home.join(it)).unwrap());
    let mut plan = resolve(
        &home,
        [
            Setting::As("claude".into()),
            Setting::Preset("rust", true),
            Setting::Preset("python", true),
        ],
    )
    .unwrap();
    plan.command.clear();
    let (model, arrangement) = (model_of(&plan), Arrangement::of(&plan, RUN.as_ref()).unwrap());
    let environment = arrangement.environment();
    let variable = |name: &str| PathBuf::from(&environment[std::ffi::OsStr::new(name)].value);

    for name in ["CLAUDE_CONFIG_DIR", "CARGO_HOME", "PIP_CACHE_DIR", "TMPDIR"] {
        assert!(model.can("file-write-create", &variable(name).join("new")), "{name}");
    }
    assert_eq!(variable("HOME"), Path::new(RUN).join("home"));
    assert_eq!(
        arrangement.pieces[&variable("HOME").join(".claude")],
        Piece::Link(variable("CLAUDE_CONFIG_DIR"))
    );
    assert!(arrangement.pieces.contains_key(&variable("HOME").join("Library/Caches")));
    assert!(model.can("file-read-data", &home.join(".claude/skills/one")));
    for name in ["skills", "CLAUDE.md", "hooks", "hooks/new"] {
        let path = variable("CLAUDE_CONFIG_DIR").join(name);
        assert!(
            !model.can("file-write-unlink", &path) && !model.can("file-write-create", &path),
            "{name}"
        );
    }
    for path in [
        home.join(".claude/projects/other"),
        variable("CLAUDE_CONFIG_DIR").with_extension("login"),
        Path::new(RUN).join(PROFILE_FILE),
    ] {
        assert!(!model.can("file-read-data", &path), "{path:?}");
    }
}

/// A plan that owes nothing to this machine.
fn fixed(entries: &[(&str, Access)], network: Option<NetworkRules>) -> Plan {
    let mut plan = Plan {
        project: "/Users/me/app".into(),
        caches: "/CACHES".into(),
        network,
        ..Plan::default()
    };
    plan.view.set("/Users/me", Access::Empty, blackwall_policy::Reason::Home.into());
    let usual = [
        ("/usr", Access::Read),
        ("/private/tmp", Access::Scratch),
        ("/Users/me/app", Access::Write),
        ("/Users/me/app/.git", Access::Sealed),
    ];
    usual.iter().chain(entries).for_each(|(path, access)| {
        plan.view.set(path, access.clone(), Origin::Default(blackwall_policy::Reason::Internal))
    });
    plan
}

fn with_port(port: u16) -> NetworkRules {
    NetworkRules {
        host_ports: [(port, Origin::Default(blackwall_policy::Reason::Internal))].into(),
        ..NetworkRules::default()
    }
}

#[test]
fn only_the_proxy_and_granted_ports_are_open_unless_loopback_is_shared() {
    let open = |network| {
        let model = model_of(&fixed(&[], network));
        assert!(!model.allows("network-outbound", Object::Elsewhere));
        let reaches = |port| model.allows("network-outbound", Object::LocalPort(port));
        [
            reaches(PROXY_PORT),
            reaches(5432),
            reaches(22),
            model.allows("network-bind", Object::LocalPort(3000)),
        ]
    };
    let origin = Origin::Default(blackwall_policy::Reason::Internal);
    assert_eq!(open(None), [false; 4]);
    assert_eq!(open(Some(with_port(5432))), [true, true, false, false]);
    let denied = [("localhost".parse().unwrap(), origin.clone())].into();
    assert_eq!(open(Some(NetworkRules { denied, ..with_port(5432) })), [true, false, false, false]);
    assert_eq!(
        open(Some(NetworkRules { shared_loopback: Some(origin), ..NetworkRules::default() })),
        [true; 4]
    );
}

#[test]
fn no_service_that_a_scenario_looks_up_is_in_reach() {
    let model = model_of(&fixed(&[], Some(NetworkRules::default())));
    let catalogue = blackwall_scenarios::Catalogue::built_in().unwrap();
    let words: String = catalogue.all().iter().map(|scenario| scenario.explain()).collect();
    let services: Vec<_> =
        words.lines().filter_map(|line| line.trim().strip_prefix("look-up-service ")).collect();
    assert!(services.contains(&"com.apple.SecurityServer"));
    assert!(services.iter().all(|name| !model.allows("mach-lookup", Object::Named(name))));
    assert!(model.allows("mach-lookup", Object::Named("com.apple.logd")));
}

#[test]
fn what_the_default_leaves_open_is_denied_and_what_tools_need_is_not() {
    let model = model_of(&fixed(&[], Some(NetworkRules::default())));
    let file = |path: &'static str| Object::File(path.as_ref());
    for (operation, object, is_allowed) in [
        ("process-info-pidinfo", Object::Foreign, false),
        ("process-info-pidfdinfo", Object::Foreign, false),
        ("process-info-pidinfo", Object::Own, true),
        ("nvram-get", Object::Foreign, false),
        ("iokit-get-properties", Object::Foreign, false),
        ("file-ioctl", Object::Command(0x8001_7472), false),
        ("network-outbound", Object::Socket("/private/var/run/mDNSResponder".as_ref()), false),
        ("ipc-posix-sem-open", Object::Foreign, false),
        ("ipc-posix-sem-open", Object::Own, true),
        ("ipc-posix-shm-read-data", Object::Named("/PostgreSQL.1"), false),
        ("file-read-data", file("/dev"), true),
        ("file-read-metadata", file("/dev/ttys001"), true),
        ("file-read-data", file("/dev/ttys001"), false),
        ("file-read-data", file("/Users/me"), true),
        ("file-read-data", file("/Users/me/other"), false),
        ("mach-lookup", Object::Named(&Tag::default().marker()), true),
        ("mach-lookup", Object::Named(&format!("{}outside", Tag::default())), false),
    ] {
        assert_eq!(model.allows(operation, object), is_allowed, "{operation}");
    }
}

#[test]
fn an_absent_seal_cannot_be_made_under_another_spelling() {
    let model = model_of(&fixed(&[("/Users/me/app/.mcp.json", Access::Sealed)], None));
    let can_make = |name| model.can("file-write-create", &Path::new("/Users/me/app").join(name));
    assert_eq!([".mcp.json", ".MCP.Json", ".mcp.j\u{17f}on"].map(can_make), [false; 3]);
    assert_eq!([".mcp.json5", "xmcp.json", "sub/.MCP.json", "caf\u{e9}"].map(can_make), [true; 4]);

    let model = model_of(&fixed(&[("/Users/me/app/list", Access::Sealed)], None));
    let can_make = |name| model.can("file-write-create", &Path::new("/Users/me/app").join(name));
    assert_eq!(["LIST", "Li\u{17f}T", "li\u{fb06}"].map(can_make), [false; 3]);
    assert_eq!(["r\u{e9}sum\u{e9}.md", "lists", "slit"].map(can_make), [true; 3]);
}

#[test]
fn a_sign_in_may_listen_and_the_trust_service_is_opened_only_by_name() {
    let why = Some(Origin::Flag("-".into()));
    let model = model_of(&fixed(
        &[],
        Some(NetworkRules { any_listener: why.clone(), ..Default::default() }),
    ));
    let trustd = Object::Named("com.apple.trustd.agent");
    assert!(
        model.allows("network-inbound", Object::LocalPort(50000))
            && !model.allows("mach-lookup", trustd)
    );
    assert!(!model.allows("network-outbound", Object::LocalPort(50000)));
    assert!(
        model_of(&fixed(&[], Some(NetworkRules { system_trust: why, ..Default::default() })))
            .allows("mach-lookup", trustd)
    );
}

#[test]
fn a_profile_that_is_cut_short_is_no_profile() {
    let profile = profile_of(&fixed(&[], None));
    let ends = profile.text.trim_end().match_indices('\n').skip(1).map(|(end, _)| end);
    assert!(
        ends.into_iter().all(|end| Model::of(&profile.text[..end], profile.parameters()).is_err())
    );
}

#[test]
fn the_data_volumes_long_name_is_refused() {
    assert!(print(&fixed(&[("/System/Volumes/Data/Users/me", Access::Write)], None)).is_err());
}

#[test]
fn profiles_are_as_they_were_last_reviewed() {
    insta::assert_snapshot!("no_network", print(&fixed(&[], None)).unwrap());
    let entries = [
        ("/Users/me/app/config", Access::Pinned),
        ("/Users/me/app/config/a \"secret\"", Access::Hidden),
        (
            "/Users/me/.claude",
            Access::Mapped { source: "/Users/me/state/claude".into(), writable: true },
        ),
        (
            "/Users/me/.claude/skills",
            Access::Mapped { source: "/Users/me/.claude/skills".into(), writable: false },
        ),
        ("/Users/me/.npm", Access::Cache { name: "npm", warm: None }),
        ("/Users/me/database.sock", Access::Socket),
    ];
    let plans_part = |plan| {
        let text = print(&plan).unwrap();
        text.replace(profile::FIRST, "...\n").replace(profile::LAST, "...\n")
    };
    insta::assert_snapshot!("agent", plans_part(fixed(&entries, Some(with_port(5432)))));
    let shared = NetworkRules {
        shared_loopback: Some(Origin::Flag("--share-loopback".into())),
        ..NetworkRules::default()
    };
    insta::assert_snapshot!("shared_loopback", plans_part(fixed(&[], Some(shared))));
}
