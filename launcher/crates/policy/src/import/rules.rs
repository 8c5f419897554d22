//! One entry of a list: a path, a host or a permission rule.

use std::path::{Path, PathBuf};

use blackwall_paths::Pattern;

use super::Importer;
use crate::agent::Profile;
use crate::{DEFAULTS, HostPattern, Network, Setting};

const SECRETS: [&str; 6] = ["~/.ssh", "~/.aws", "~/.gnupg", "~/.kube", "~/.docker", "~/.netrc"];
const SHARED_CACHES: [&str; 6] = ["~/.cache", "~/.npm", "~/.cargo", "~/go", "~/.gradle", "~/.m2"];

fn is_wild(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

/// Without a final `/` or `/**`, and with `**` only as a whole name.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for name in path.iter().map(|name| name.to_string_lossy()).filter(|name| name != ".") {
        if name != "**" && name.contains("**") {
            tidy.push("**");
        }
        tidy.push(if name == "**" { name.into_owned() } else { name.replace("**", "*") });
    }
    while tidy.ends_with("**") || tidy.ends_with("**/*") {
        tidy.pop();
    }
    match tidy.strip_prefix("$HOME").or(tidy.strip_prefix("${HOME}")) {
        Ok(rest) => Path::new("~").join(rest),
        // Neither program expands these, and a config would refuse them bare.
        _ if tidy == Path::new("")
            || tidy.to_string_lossy().starts_with(['$', '~']) && !tidy.starts_with("~") =>
        {
            Path::new(".").join(tidy).components().collect()
        }
        _ => tidy,
    }
}

impl Importer<'_> {
    /// A path as the lists under `filesystem` spell it.
    pub(super) fn listed(&self, text: &str) -> PathBuf {
        if text.starts_with(['~', '$']) { text.into() } else { self.source.join(text) }
    }

    /// The path from `~`, if it lies in this machine's home.
    fn homely(&self, path: &Path) -> PathBuf {
        let real = self.host.resolve(path).real;
        let rest = real
            .strip_prefix(&self.host.home.real)
            .ok()
            .filter(|_| !path.starts_with("~") && !self.host.is_in_project(&real));
        rest.map_or_else(|| path.to_owned(), |rest| Path::new("~").join(rest))
    }

    fn is_whole_home(&self, path: &Path) -> bool {
        (path.is_absolute() || path.starts_with("~"))
            && self.host.is_home_or_above(&self.host.resolve(path).real)
    }

    pub(super) fn read(&mut self, path: PathBuf) {
        let path = tidy(&path);
        let name = path.display().to_string();
        if path == Path::new(".") {
        } else if is_wild(&path) {
            self.remark(format_args!(
                "no equivalent: a grant takes no pattern, so {name} is left out"
            ));
        } else if self.is_whole_home(&path)
            || SECRETS.iter().any(|it| self.homely(&path).starts_with(it))
        {
            self.remark(format_args!("dangerous, and left out: {name} holds your keys"));
        } else {
            self.add(Setting::Read(path));
        }
    }

    pub(super) fn write(&mut self, path: PathBuf) {
        let path = tidy(&path);
        let (name, homely) = (path.display().to_string(), self.homely(&path));
        if path == Path::new(".") {
        } else if ["/tmp", "/private/tmp", "/var/tmp"].iter().any(|it| path == Path::new(it)) {
            self.remark(format_args!("{name} needs no grant: the sandbox has its own, and the host's holds other programs' sockets"));
        } else if is_wild(&path) {
            self.remark(format_args!(
                "no equivalent: a grant takes no pattern, so {name} is left out"
            ));
        } else if self.is_whole_home(&path) || DEFAULTS.runs_later(&homely) {
            self.remark(format_args!(
                "dangerous, and left out: what is written to {name} runs later, outside the sandbox"
            ));
        } else if ["/dev", "/proc", "/sys"].iter().any(|it| path.starts_with(it)) {
            self.remark(format_args!("no equivalent: the host's {name} cannot be granted"));
        } else {
            if SHARED_CACHES.iter().any(|it| homely.starts_with(it)) {
                self.remark(format_args!("{name} is kept, but programs outside trust that cache, and the audit may fail it; a preset gives a private one"));
            }
            self.add(Setting::Write(path));
        }
    }

    pub(super) fn deny(&mut self, path: PathBuf, reading: bool) {
        let mut path = tidy(&path);
        let name = path.display().to_string();
        if reading && (self.is_whole_home(&path) || path == Path::new(".")) {
            return self.remark(format_args!("the denial of {name} is left out: it would hide the project, and the home is absent anyway but for the grants"));
        }
        if is_wild(&path) {
            if !matches!(Pattern::of(self.host, &path), Ok(Some(_))) {
                // Any one character stands for a class, which denies no less.
                let mut pieces = name.split('[');
                let first = pieces.next().unwrap_or_default().to_owned();
                path = pieces
                    .fold(first, |all, it| all + "?" + it.split_once(']').map_or(it, |it| it.1))
                    .into();
            }
            self.remark(format_args!(
                "{name} is kept as {}, which covers what exists at the launch",
                path.display()
            ));
        }
        self.add(if reading { Setting::Deny(path) } else { Setting::DenyWrite(path) });
    }

    pub(super) fn credential(&mut self, path: &str) {
        self.remark(format_args!("{path} is hidden; Blackwall does not mask"));
        self.deny(self.listed(path), true);
    }

    pub(super) fn variable(&mut self, name: &str) {
        let passed = DEFAULTS.variables.iter().any(|it| it == name)
            || Profile::all().any(|it| it.variables.passes(&it.variables.pass, name));
        if passed && !name.contains('=') {
            self.remark(format_args!("{name} would get in, so it is set to nothing"));
            self.add(Setting::Env(crate::Variable { name: name.into(), value: Some("".into()) }));
        } else {
            self.remark(format_args!("{name} needs no rule: only listed variables get in"));
        }
    }

    pub(super) fn socket(&mut self, path: &str) {
        if DEFAULTS.is_way_out(path.as_ref()) {
            self.remark(format_args!(
                "dangerous, and left out: {path} gives a way out of the sandbox"
            ));
        } else if is_wild(path.as_ref()) {
            self.remark(format_args!(
                "no equivalent: a grant takes no pattern, so {path} is left out"
            ));
        } else {
            self.remark(format_args!(
                "{path} is kept, on Linux too; check what its service will do"
            ));
            self.add(Setting::Socket(tidy(&self.listed(path))));
        }
    }

    pub(super) fn allow_host(&mut self, text: &str) {
        let name = text.split(':').next().unwrap_or(text).trim_end_matches('.');
        if name == "*" || name.strip_prefix("*.").is_some_and(|rest| !rest.contains('.')) {
            return self.remark(format_args!(
                "dangerous, and left out: the wildcard `{text}` allows almost any host"
            ));
        }
        match text.parse() {
            Ok(pattern) => self.add(Setting::AllowHost(pattern)),
            Err(error) => self.remark(format_args!("`{text}` is left out: {error}")),
        }
    }

    pub(super) fn deny_host(&mut self, text: &str) {
        if let Ok(pattern) = text.parse() {
            return self.add(Setting::DenyHost(pattern));
        }
        let bare =
            text.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or(text);
        let wider = match bare.rsplit_once('*') {
            Some((_, rest)) => rest.split_once('.').map(|(_, parent)| format!("*.{parent}")),
            None => Some(bare.to_owned()),
        };
        match wider.and_then(|wider| wider.parse::<HostPattern>().ok()) {
            Some(pattern) => {
                self.remark(format_args!("the denial of `{text}` is widened to {pattern}"));
                self.add(Setting::DenyHost(pattern));
            }
            None if text == "*" => {
                self.remark("the denial of `*` becomes net = \"none\", which an agent's own hosts fall under too");
                self.add(Setting::Net(Network::None));
            }
            None => self
                .remark(format_args!("the denial of `{text}` is NOT imported: it names no host")),
        }
    }

    /// A rule such as `Edit(src/**)`, whose paths have other prefixes than the lists' have.
    pub(super) fn permission(&mut self, rule: &str, allows: bool) {
        let (tool, inner) =
            rule.strip_suffix(')').and_then(|it| it.split_once('(')).unwrap_or((rule, ""));
        let path = match inner.strip_prefix('/') {
            Some(absolute) if absolute.starts_with('/') => absolute.into(),
            Some(rest) => self.source.join(rest),
            None => PathBuf::from(inner),
        };
        let is_file_rule = ["Read", "Edit", "Write"].contains(&tool) && !inner.is_empty();
        let looks_absolute = is_file_rule
            && ["/home/", "/Users/", "/etc/", "/tmp/", "/var/"]
                .iter()
                .any(|it| inner.starts_with(it));
        if looks_absolute {
            let also = if allows { "" } else { "; both readings are denied" };
            self.remark(format_args!("in {rule}, one slash starts from the settings' own folder, and two from the root{also}"));
        }
        match (tool, inner.strip_prefix("domain:"), allows) {
            ("WebFetch", Some(host), true) => self.allow_host(host),
            ("WebFetch", Some(host), false) => self.deny_host(host),
            ("Edit", _, true) if is_file_rule => self.write(path),
            (_, _, false) if is_file_rule => {
                // As in gitignore, a bare name matches at any depth.
                let bare = tidy(inner.as_ref());
                let anywhere = (bare.iter().count() == 1
                    && !inner.starts_with(['/', '~'])
                    && !inner.starts_with("./"))
                .then(|| Path::new("**").join(bare));
                for path in
                    [path].into_iter().chain(anywhere).chain(looks_absolute.then(|| inner.into()))
                {
                    self.deny(path, tool == "Read");
                }
            }
            (_, _, true) => self.remark(format_args!(
                "no equivalent: {rule} is about the agent's prompts, which are off inside"
            )),
            (_, _, false) => self.remark(format_args!(
                "no equivalent: the denial {rule} is NOT imported; leave it in the agent's settings"
            )),
        }
    }
}
