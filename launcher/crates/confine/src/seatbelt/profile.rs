//! The profile's text. A path is always a parameter, so nothing in one can be taken for a rule.
//!
//! For one operation the last rule that matches decides, so paths come shallowest first. A rule
//! that names an operation beats one with a wildcard, wherever each stands.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use blackwall_plan::{Access, Decision, NetworkRules};
use blackwall_policy::{Destination, Setting};

use super::arrangement::{Arrangement, Reach};
use super::tag::Tag;

pub const FIRST: &str = include_str!("../../../../profiles/seatbelt/first.sb");
pub const LAST: &str = include_str!("../../../../profiles/seatbelt/last.sb");

/// What only a launch knows.
#[derive(Default)]
pub struct Surroundings {
    pub proxy_port: u16,
    pub tag: Tag,
    /// The terminals that the standard streams lead to, and the other files.
    pub terminals: BTreeSet<PathBuf>,
    pub streams: BTreeSet<PathBuf>,
}

#[derive(Default)]
pub struct Profile {
    pub text: String,
    numbers: BTreeMap<PathBuf, usize>,
    /// What labels a denial in the system's log.
    label: String,
}

impl Profile {
    pub fn of(
        arrangement: &Arrangement,
        network: Option<&NetworkRules>,
        surroundings: &Surroundings,
    ) -> Self {
        // Within one form, a profile that is cut short does not compile.
        let label = format!("(with message \"{}\")", surroundings.tag);
        let text = format!("(version 1)\n(begin\n(deny default {label})\n{FIRST}\n; The plan\n");
        let mut profile = Self { text, label, ..Self::default() };
        profile.add(format!("allow mach-lookup (global-name \"{}\")", surroundings.tag.marker()));
        let mut paths: Vec<_> = arrangement.reach.iter().collect();
        paths.sort_by_key(|(path, _)| path.iter().count());
        for (path, reach) in &paths {
            profile.add_path(path, **reach);
        }
        for (file, closed) in arrangement.denied_below() {
            let file = profile.parameter(file);
            let reading = if *closed == Access::Hidden { "file-read* " } else { "" };
            profile.add(format!("deny {reading}file-write* file-link (regex (string-append \"^\" (regex-quote {file}) \"/\"))"));
        }
        // Each folder on the way to a path must be open to a look, though not to a listing.
        let ends =
            paths.iter().filter(|(_, reach)| **reach != Reach::Nothing).map(|(path, _)| *path);
        let ways = ends.chain(&arrangement.links).flat_map(|path| path.ancestors());
        profile.add_each(
            "allow file-read-metadata",
            ways.chain(surroundings.streams.iter().map(PathBuf::as_path)),
        );
        profile.add_each("allow file-read-data", arrangement.listable());
        for path in &arrangement.absent {
            profile.add_other_spellings(path);
        }
        profile.add_each(
            "deny file-write-unlink file-write-create",
            arrangement.pinned.iter().map(PathBuf::as_path),
        );
        profile.add_each(
            "allow file-read* file-write-data file-ioctl",
            surroundings.terminals.iter().map(PathBuf::as_path),
        );
        if let Some(rules) = network {
            profile.add_network(rules, surroundings.proxy_port);
        }
        profile.text += &format!("\n{LAST})\n");
        profile
    }

    /// As `sandbox-exec` takes them.
    pub fn parameters(&self) -> impl Iterator<Item = OsString> {
        let by_number: BTreeMap<_, _> =
            self.numbers.iter().map(|(path, number)| (number, path)).collect();
        by_number.into_iter().map(|(number, path)| {
            [format!("-DP{number}=").into(), path.as_os_str().to_owned()].into_iter().collect()
        })
    }

    fn parameter(&mut self, path: &Path) -> String {
        let next = self.numbers.len();
        format!("(param \"P{}\")", self.numbers.entry(path.to_owned()).or_insert(next))
    }

    fn add(&mut self, rule: String) {
        let label =
            if rule.starts_with("deny") { format!(" {}", self.label) } else { String::new() };
        self.text += &format!("({rule}{label})\n");
    }

    /// The disk takes `.MCP.json` for `.mcp.json`. Nobody has measured that Seatbelt does so for a new name.
    fn add_other_spellings(&mut self, path: &Path) {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return };
        let [folder, name] =
            [folder, spellings(&name.to_string_lossy()).as_ref()].map(|it| self.parameter(it));
        self.add(format!("deny file-write-create (regex (string-append \"^\" (regex-quote {folder}) \"/\" {name}))"));
    }

    fn add_path(&mut self, path: &Path, reach: Reach) {
        let it = self.parameter(path);
        // A subpath alone has been seen to let its own name be made.
        let whole = format!("(literal {it}) (subpath {it})");
        match reach {
            Reach::Nothing | Reach::List | Reach::Connect => {
                self.add(format!("deny file-read* file-write* file-link {whole}"))
            }
            Reach::Read => {
                self.add(format!("allow file-read* {whole}"));
                self.add(format!("deny file-write* file-link {whole}"));
            }
            Reach::Write | Reach::Scratch => {
                self.add(format!("allow file-read* file-write* file-link {whole}"))
            }
        }
        match reach {
            Reach::List => self.add(format!("allow file-read-data (literal {it})")),
            Reach::Connect => {
                self.add(format!("allow network-outbound (remote unix-socket (subpath {it}))"))
            }
            Reach::Scratch => {
                self.add(format!(
                    "allow network-bind network-inbound (local unix-socket (subpath {it}))"
                ));
                self.add(format!("allow network-outbound (remote unix-socket (subpath {it}))"));
            }
            _ => {}
        }
    }

    fn add_each<'a>(&mut self, rule: &str, paths: impl Iterator<Item = &'a Path>) {
        let paths: BTreeSet<_> = paths.collect();
        let filters: String =
            paths.iter().map(|path| format!("\n  (literal {})", self.parameter(path))).collect();
        // A rule with no filter would match everything.
        if !filters.is_empty() {
            self.add(format!("{rule}{filters}"));
        }
    }

    /// Here `localhost` is every address of the Mac's own.
    fn add_network(&mut self, rules: &NetworkRules, proxy_port: u16) {
        let localhost = Destination::Name("localhost".into());
        let granted = rules
            .host_ports
            .keys()
            .filter(|port| matches!(rules.decide(&localhost, **port), Decision::HostPort(_)));
        let any = |why: Option<_>| why.map(|_| "*".to_owned());
        // A service of the Mac's may take a published port while the sandbox's own server is down.
        let own = rules.published.keys().filter(|port| {
            !matches!(rules.decide(&localhost, **port), Decision::Denied(..))
                && rules.admits(&Setting::HostPort(**port))
        });
        let reached = [&proxy_port].into_iter().chain(granted).chain(own);
        for port in reached.map(u16::to_string).chain(any(rules.shared_loopback.as_ref())) {
            self.add(format!("allow network-outbound (remote tcp \"localhost:{port}\")"));
        }
        let anywhere = any(rules.shared_loopback.as_ref().or(rules.any_listener.as_ref()));
        for port in rules.published.keys().map(u16::to_string).chain(anywhere) {
            self.add(format!(
                "allow network-bind network-inbound (local tcp \"localhost:{port}\")"
            ));
        }
        if rules.system_trust.is_some() {
            self.add(r#"allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.trustd")"#.into());
        }
    }
}

/// A regular expression for the end of a path, which matches a name in any letter case.
fn spellings(name: &str) -> String {
    // Characters beyond ASCII, such as the long s, the kelvin sign and ligatures, stand for these.
    let has_twin = |it: &char| "fiklst".contains(it.to_ascii_lowercase());
    let one = |it: &char| match it {
        'a'..='z' | 'A'..='Z' => {
            format!("[{}{}]", it.to_ascii_lowercase(), it.to_ascii_uppercase())
        }
        _ if r"\.+*?()|[]{}^$".contains(*it) => format!("\\{it}"),
        _ => it.to_string(),
    };
    let run = |run: &[char]| match run.iter().map(one).collect::<String>() {
        plain if has_twin(&run[0]) => {
            let letters = String::from_iter(run);
            let letter = format!("[{}{}]", letters.to_lowercase(), letters.to_uppercase());
            format!("({plain}|{letter}*[^ -~]({letter}|[^ -~])*)")
        }
        plain => plain,
    };
    let characters: Vec<_> = name.chars().collect();
    characters.chunk_by(|a, b| has_twin(a) == has_twin(b)).map(run).collect::<String>() + "$"
}
