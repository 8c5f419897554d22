//! The source of docs/config.schema.json. It is built only for tests.
//!
//! After a change, `UPDATE_SCHEMA=1 cargo test -p blackwall-policy schema` writes that file anew.

// The types are only described, and never made.
#![allow(dead_code)]

use std::collections::BTreeSet;
use std::num::{NonZeroU16, NonZeroU64};

use schemars::generate::SchemaSettings;
use schemars::transform::RestrictFormats;
use schemars::{JsonSchema, Schema};
use serde_json::json;

use super::{LISTS, keys};
use crate::{Acceptance, Git, Login, Network, Preset, agent};

#[derive(JsonSchema)]
#[schemars(title = "Blackwall's config", rename_all = "kebab-case", deny_unknown_fields)]
#[schemars(transform = add_presets_and_require_nothing)]
struct ConfigFile {
    /// The format's version.
    #[schemars(extend("const" = 1))]
    version: i64,
    /// Paths to make readable.
    read: Vec<Text>,
    /// Paths to make writable.
    write: Vec<Text>,
    /// Paths or patterns to hide, even inside a grant.
    deny: Vec<Text>,
    /// Paths or patterns to keep read-only, even inside a grant.
    deny_write: Vec<Text>,
    /// Paths to make writable, private to the project and kept between runs.
    private: Vec<Text>,
    /// NAME passes a variable, and NAME=VALUE sets it.
    #[schemars(inner(pattern("^[^=]")))]
    env: Vec<String>,
    /// NAME=HOST[:PORT] lends a variable's value for that host alone, and keeps it out of the sandbox.
    #[schemars(inner(pattern("^[A-Za-z0-9_]+=.")))]
    secret: Vec<String>,
    /// OWNER/REPO lends your GitHub token to read that repository. OWNER/REPO:BRANCH also lets it push there.
    github: Vec<Text>,
    /// Sign commits with your key, which stays outside.
    sign: bool,
    /// Where the agent's own login is.
    login: Login,
    /// HOST[:PORT], *.DOMAIN, an address or a range.
    allow_host: Vec<Text>,
    /// Hosts to refuse, whatever allows them.
    deny_host: Vec<Text>,
    /// Ports of the host's loopback to make reachable.
    host_port: Vec<NonZeroU16>,
    /// Ports inside to make reachable on the host's loopback: 3000, "8080:3000" or "3000-3005".
    publish: Vec<NumberOrText>,
    /// Unix sockets of the host's to make reachable.
    socket: Vec<Text>,
    /// On macOS, let the sandbox bind and connect to any port of this machine. Linux needs no such thing.
    share_loopback: bool,
    /// On macOS, let programs verify certificates through the system, which can fetch URLs past the proxy.
    system_trust: bool,
    /// Pass the graphics devices in.
    gpu: bool,
    /// How many processes and threads may exist at once.
    max_processes: NumberOrText,
    /// How much memory the sandbox may use, as in "4G".
    max_memory: NumberOrText,
    /// How long a run may last, as in "30m".
    time_limit: NumberOrText,
    /// How much network there is.
    net: Network,
    /// What git may do.
    git: Git,
    /// Take a snapshot first, for diff and undo. By default, agents and shells do.
    snapshot: bool,
    /// Work on a copy-on-write view of the project: a new one each time, or the one of this name.
    draft: SwitchOrName,
    /// The agent whose plan run, shell and why use.
    #[schemars(extend("examples" = agent::names().collect::<Vec<_>>()))]
    r#as: String,
    /// Leave an agent's permission prompts on.
    prompts: bool,
    /// Print only errors and warnings.
    quiet: bool,
    /// Audit failures that you have weighed. Not believed in a project.
    accept: Vec<Acceptance>,
}

#[derive(JsonSchema)]
struct Text(#[schemars(length(min = 1))] String);

#[derive(JsonSchema)]
#[schemars(untagged)]
enum NumberOrText {
    Number(NonZeroU64),
    Text(Text),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
enum SwitchOrName {
    Switch(bool),
    Name(#[schemars(pattern("^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$"))] String),
}

fn add_presets_and_require_nothing(schema: &mut Schema) {
    schema.remove("required");
    let description = "Turns this preset on or off, whatever was detected.";
    for name in Preset::names() {
        schema.ensure_object()["properties"][name] =
            json!({"description": description, "type": "boolean"});
    }
}

fn schema() -> serde_json::Value {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let generator = settings.with_transform(RestrictFormats::default()).into_generator();
    generator.into_root_schema_for::<ConfigFile>().to_value()
}

#[test]
fn the_published_schema_is_the_generated_one() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/config.schema.json");
    let generated = format!("{:#}\n", schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "run this with UPDATE_SCHEMA=1");
}

#[test]
fn the_schema_has_the_parsers_keys() {
    let schema = schema();
    let names = |object: &serde_json::Value| -> BTreeSet<String> {
        object["properties"].as_object().unwrap().keys().cloned().collect()
    };
    assert_eq!(names(&schema), keys().map(Into::into).collect());
    let acceptance = &schema["properties"]["accept"]["items"];
    assert_eq!(names(acceptance), crate::acceptance::KEYS.map(Into::into).into());
    for key in keys() {
        assert_eq!(schema["properties"][key]["type"] == "array", LISTS.contains(&key), "{key}");
    }
}
