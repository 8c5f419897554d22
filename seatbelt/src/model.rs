//! How Seatbelt reads a profile. The model refuses a name that macOS lacks, and knows the rules of
//! precedence that others have measured.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use regex::bytes::{Regex, RegexBuilder};

use crate::syntax::Form::{self, List, Text, Word};
use crate::{syntax, vocabulary};

/// `(deny default)` leaves the operations open whose names start like this.
const LEFT_OPEN: [&str; 5] =
    ["process-info", "nvram", "iokit-get-properties", "file-map-executable", "system-fcntl"];
const LONGEST_STRING: usize = 1025;

/// What an operation is done to.
#[derive(Clone, Copy)]
pub enum Object<'a> {
    File(&'a Path),
    Socket(&'a Path),
    /// A TCP port at any address of the machine's own.
    LocalPort(u16),
    /// Any other address, or protocol.
    Elsewhere,
    /// A service, a sysctl or shared memory.
    Named(&'a str),
    /// The command of an `ioctl`, on a terminal.
    Command(u64),
    /// A process or a semaphore of this sandbox, and of none.
    Own,
    Foreign,
}

enum Filter {
    All(Vec<Filter>),
    Path(Matcher),
    Name(Matcher),
    Socket(Box<Filter>),
    /// `None` stands for every port.
    LocalPort(Option<u16>),
    AnyAddress,
    Commands(Vec<u64>),
    Own,
    /// One that is about something which no object here is.
    Never,
}

enum Matcher {
    Literal(Vec<u8>),
    Prefix(Vec<u8>),
    Subpath(Vec<u8>),
    Regex(Regex),
}

struct Rule {
    allows: bool,
    filters: Vec<Filter>,
    message: String,
}

#[derive(Default)]
pub struct Model {
    rules: Vec<Rule>,
    /// For each operation as it is written, the numbers of its rules.
    by_operation: HashMap<String, Vec<usize>>,
    parameters: HashMap<String, Vec<u8>>,
}

impl Model {
    /// `parameters` are as `sandbox-exec` takes them.
    pub fn of(text: &str, parameters: impl Iterator<Item = OsString>) -> Result<Self> {
        let mut model = Self::default();
        for word in parameters {
            let word = word.as_bytes().strip_prefix(b"-D").context("a parameter starts with -D")?;
            let at = word.iter().position(|it| *it == b'=').context("a parameter needs a value")?;
            model.parameters.insert(str::from_utf8(&word[..at])?.into(), word[at + 1..].into());
        }
        let forms = syntax::parse(text)?;
        let version = List(vec![Word("version".into()), Word("1".into())]);
        ensure!(forms.first() == Some(&version), "no version is given");
        forms[1..].iter().try_for_each(|form| model.add(form))?;
        Ok(model)
    }

    fn add(&mut self, form: &Form) -> Result<()> {
        let (action, parts) = call(form)?;
        if action == "begin" {
            return parts.iter().try_for_each(|form| self.add(form));
        }
        ensure!(["allow", "deny"].contains(&action), "unbound variable: {action}");
        let mut rule =
            Rule { allows: action == "allow", filters: Vec::new(), message: String::new() };
        for part in parts {
            match part {
                Word(name) => {
                    ensure!(vocabulary::is_operation(name), "unbound variable: {name}");
                    self.by_operation.entry(name.clone()).or_default().push(self.rules.len());
                }
                _ if let ("with", [Word(what), text]) = call(part)? => {
                    ensure!(what == "message", "unbound variable: {what}");
                    rule.message = String::from_utf8(self.string(text)?)?;
                }
                _ => rule.filters.push(self.filter(part)?),
            }
        }
        self.rules.push(rule);
        Ok(())
    }

    fn filter(&self, form: &Form) -> Result<Filter> {
        let (spelling, arguments) = call(form)?;
        let (name, kind) = match spelling.rsplit_once('-') {
            Some((name, kind @ ("prefix" | "regex"))) => (name, kind),
            None if ["literal", "prefix", "subpath", "regex"].contains(&spelling) => {
                ("path", spelling)
            }
            _ => (spelling, "literal"),
        };
        ensure!(
            name == "require-all" || vocabulary::is_filter(name),
            "unbound variable: {spelling}"
        );
        Ok(match (name, arguments) {
            ("require-all", all) => {
                Filter::All(all.iter().map(|it| self.filter(it)).collect::<Result<_>>()?)
            }
            ("path", [value]) => Filter::Path(self.matcher(kind, value)?),
            ("global-name" | "sysctl-name" | "ipc-posix-name", [value]) => {
                Filter::Name(self.matcher(kind, value)?)
            }
            ("local" | "remote", [Word(kind), inner]) if kind == "unix-socket" => {
                Filter::Socket(self.filter(inner)?.into())
            }
            ("local" | "remote", [Word(kind), Text(at)]) => match at.split_once(':') {
                Some(("localhost", port)) if kind == "tcp" => {
                    Filter::LocalPort((port != "*").then(|| port.parse()).transpose()?)
                }
                Some(("localhost" | "*", _)) => Filter::AnyAddress,
                _ => bail!("host must be * or localhost in network address"),
            },
            ("target" | "semaphore-owner", [Word(whose)]) => match whose.as_str() {
                "self" | "same-sandbox" => Filter::Own,
                _ => bail!("the model does not know ({name} {whose})"),
            },
            ("ioctl-command" | "fcntl-command", numbers) => {
                let decimal = |form: &Form| match form {
                    Word(word) => word.parse().with_context(|| format!("{word} is not decimal")),
                    _ => bail!("{name} takes numbers"),
                };
                Filter::Commands(numbers.iter().map(decimal).collect::<Result<_>>()?)
            }
            (
                "vnode-type"
                | "extension"
                | "socket-domain"
                | "socket-protocol"
                | "iokit-registry-entry-class",
                [_],
            ) => Filter::Never,
            _ => bail!("the model does not know {form:?}"),
        })
    }

    fn matcher(&self, kind: &str, value: &Form) -> Result<Matcher> {
        let value = self.string(value)?;
        Ok(match kind {
            "regex" => {
                let byte = |it: &u8| {
                    if it.is_ascii() { char::from(*it).into() } else { format!("\\x{it:x}") }
                };
                let pattern: String = value.iter().map(byte).collect();
                Matcher::Regex(RegexBuilder::new(&pattern).unicode(false).build()?)
            }
            "prefix" => Matcher::Prefix(value),
            "subpath" => Matcher::Subpath(value),
            _ => Matcher::Literal(value),
        })
    }

    fn string(&self, form: &Form) -> Result<Vec<u8>> {
        if let Text(text) = form {
            ensure!(text.len() <= LONGEST_STRING, "a string is too long");
            return Ok(text.clone().into());
        }
        Ok(match call(form)? {
            ("param", [Text(name)]) => {
                self.parameters.get(name).with_context(|| format!("{name} is not set"))?.clone()
            }
            ("string-append", parts) => {
                parts.iter().map(|it| self.string(it)).collect::<Result<Vec<_>>>()?.concat()
            }
            ("regex-quote", [text]) => {
                let quote = |it: u8| {
                    br"\.+*?()|[]{}^$".contains(&it).then_some(b'\\').into_iter().chain([it])
                };
                self.string(text)?.into_iter().flat_map(quote).collect()
            }
            _ => bail!("{form:?} is no string"),
        })
    }

    /// The message of the rule that refuses it, if one does.
    ///
    /// A rule that names the operation beats one with a wildcard. Among equals, the last decides.
    pub fn refusal(&self, operation: &str, object: Object) -> Option<&str> {
        let ends = operation.match_indices('-').map(|it| it.0).chain([operation.len()]);
        let wildcards = ends.rev().map(|end| format!("{}*", &operation[..end]));
        let default =
            (!LEFT_OPEN.iter().any(|it| operation.starts_with(it))).then(|| "default".into());
        let names = [operation.to_owned()].into_iter().chain(wildcards).chain(default);
        let numbers =
            names.filter_map(|it| self.by_operation.get(&it)).flat_map(|it| it.iter().rev());
        let applies = |rule: &&Rule| {
            rule.filters.is_empty() || rule.filters.iter().any(|it| it.matches(object))
        };
        let rule = numbers.map(|it| &self.rules[*it]).find(applies)?;
        (!rule.allows).then_some(&rule.message)
    }

    pub fn allows(&self, operation: &str, object: Object) -> bool {
        self.refusal(operation, object).is_none()
    }

    /// As [`Self::allows`], if each folder on the way can be looked at.
    pub fn can(&self, operation: &str, path: &Path) -> bool {
        path.ancestors().skip(1).all(|above| self.allows("file-read-metadata", Object::File(above)))
            && self.allows(operation, Object::File(path))
    }
}

impl Filter {
    fn matches(&self, object: Object) -> bool {
        match (self, object) {
            (Self::All(all), _) => all.iter().all(|it| it.matches(object)),
            (Self::Path(it), Object::File(path)) => it.matches(path.as_os_str().as_bytes()),
            (Self::Path(it), Object::Command(_)) => it.matches(b"/dev/tty"),
            (Self::Name(it), Object::Named(name)) => it.matches(name.as_bytes()),
            (Self::Socket(it), Object::Socket(path)) => it.matches(Object::File(path)),
            (Self::LocalPort(only), Object::LocalPort(port)) => only.is_none_or(|it| it == port),
            (Self::Commands(all), Object::Command(number)) => all.contains(&number),
            (Self::AnyAddress, Object::LocalPort(_) | Object::Elsewhere)
            | (Self::Own, Object::Own) => true,
            _ => false,
        }
    }
}

impl Matcher {
    fn matches(&self, text: &[u8]) -> bool {
        match self {
            Self::Literal(it) => it == text,
            Self::Prefix(it) => text.starts_with(it),
            Self::Subpath(it) => {
                text.strip_prefix(&it[..]).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
            }
            Self::Regex(it) => it.is_match(text),
        }
    }
}

fn call(form: &Form) -> Result<(&str, &[Form])> {
    match form {
        List(parts) if let [Word(name), rest @ ..] = &parts[..] => Ok((name, rest)),
        _ => bail!("{form:?} is no call"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn model(rules: &str) -> Result<Model> {
        Model::of(&format!("(version 1)(deny default){rules}"), [].into_iter())
    }

    #[test]
    fn a_name_that_macos_lacks_is_refused() {
        for rule in [
            "(allow file-raed*)",
            "(allow file-read* (sub-path \"/a\"))",
            "(deny file-ioctl (ioctl-command TIOCSTI))",
            "(deny file-ioctl (ioctl-command #x80017472))",
            "(allow network-outbound (remote tcp \"example.org:80\"))",
            "(allow file-read* (literal (param \"UNSET\")))",
        ] {
            assert!(model(rule).is_err(), "{rule}");
        }
    }

    #[test]
    fn a_named_operation_beats_a_later_wildcard_and_the_default_leaves_gaps() {
        let rules = "(allow file-read-data (subpath \"/a\"))(deny file-read* (subpath \"/a/b\"))";
        let (model, file) =
            (model(rules).unwrap(), |path: &'static str| Object::File(path.as_ref()));
        assert!(
            model.allows("file-read-data", file("/a/b"))
                && !model.allows("file-read-data", file("/ab"))
        );
        assert!(
            model.allows("process-info-pidinfo", Object::Foreign)
                && !model.allows("signal", Object::Foreign)
        );
    }
}
