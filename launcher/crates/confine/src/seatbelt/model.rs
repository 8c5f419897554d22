//! A model of how Seatbelt reads a profile. It knows the rules of precedence that others have
//! measured, and only those filters that a plan turns into.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq)]
enum Form {
    Word(String),
    Text(String),
    List(Vec<Form>),
}

/// What an operation is done to.
#[derive(Clone, Copy)]
pub enum Object<'a> {
    File(&'a Path),
    Socket(&'a Path),
    LocalPort(u16),
    Service(&'a str),
    Elsewhere,
}

pub struct Model {
    rules: Vec<Form>,
    parameters: HashMap<String, PathBuf>,
}

impl Model {
    /// `None` if the text is not whole.
    pub fn of(text: &str, parameters: impl Iterator<Item = OsString>) -> Option<Self> {
        let mut rest = text;
        let (_version, Form::List(rules)) = (parse(&mut rest)?, parse(&mut rest)?) else {
            return None;
        };
        let split = |word: OsString| {
            let (name, path) =
                word.as_bytes().split_at(word.as_bytes().iter().position(|it| *it == b'=')?);
            Some((
                str::from_utf8(name).ok()?.strip_prefix("-D")?.to_owned(),
                OsStr::from_bytes(&path[1..]).into(),
            ))
        };
        Some(Self { rules, parameters: parameters.map(split).collect::<Option<_>>()? })
            .filter(|_| rest.trim().is_empty())
    }

    /// A rule that names the operation beats one with a wildcard. Among equals, the last decides.
    pub fn allows(&self, operation: &str, object: Object) -> bool {
        let decide = |covers: &dyn Fn(&str) -> bool| {
            self.rules.iter().rev().find_map(|rule| {
                let Form::List(parts) = rule else { return None };
                let mut filters =
                    parts.iter().filter(|part| matches!(part, Form::List(_))).peekable();
                let applies =
                    parts[1..].iter().any(|part| matches!(part, Form::Word(word) if covers(word)))
                        && (filters.peek().is_none()
                            || filters.any(|filter| self.matches(filter, object)));
                applies.then(|| parts[0] == Form::Word("allow".into()))
            })
        };
        decide(&|word| word == operation)
            .or_else(|| {
                decide(&|word| {
                    word.strip_suffix('*').is_some_and(|start| operation.starts_with(start))
                })
            })
            .or_else(|| decide(&|word| word == "default"))
            .unwrap_or(true)
    }

    /// As [`Self::allows`], if each folder on the way can be looked at.
    pub fn can(&self, operation: &str, path: &Path) -> bool {
        path.ancestors().skip(1).all(|above| self.allows("file-read-metadata", Object::File(above)))
            && self.allows(operation, Object::File(path))
    }

    fn matches(&self, filter: &Form, object: Object) -> bool {
        use Form::{List, Text, Word};
        let List(parts) = filter else { return false };
        let [Word(name), rest @ ..] = &parts[..] else { return false };
        match (name.as_str(), rest, object) {
            ("require-all", all, _) => all.iter().all(|filter| self.matches(filter, object)),
            ("literal", [value], Object::File(path)) => path == self.path(value),
            ("subpath", [value], Object::File(path)) => path.starts_with(self.path(value)),
            ("global-name", [Text(text)], Object::Service(name)) => text == name,
            ("remote" | "local", [Word(kind), inner], Object::Socket(path)) => {
                kind == "unix-socket" && self.matches(inner, Object::File(path))
            }
            ("remote" | "local", [Word(kind), Text(at)], Object::LocalPort(port)) => {
                kind == "tcp" && [format!("localhost:{port}"), "localhost:*".into()].contains(at)
            }
            ("remote" | "local", [_, Text(at)], Object::Elsewhere) => !at.starts_with("localhost:"),
            _ => false,
        }
    }

    fn path<'a>(&'a self, value: &'a Form) -> &'a Path {
        match value {
            Form::Text(text) => text.as_ref(),
            Form::List(parts) if let [_, Form::Text(name)] = &parts[..] => &self.parameters[name],
            _ => panic!("{value:?} is no path"),
        }
    }
}

fn parse(rest: &mut &str) -> Option<Form> {
    skip_blanks(rest);
    if let Some(after) = rest.strip_prefix('(') {
        *rest = after;
        let mut parts = Vec::new();
        while !skip_blanks(rest).starts_with(')') {
            parts.push(parse(rest)?);
        }
        *rest = &rest[1..];
        return Some(Form::List(parts));
    }
    if let Some(quoted) = rest.strip_prefix("#\"").or(rest.strip_prefix('"')) {
        let text;
        (text, *rest) = quoted.split_once('"')?;
        return Some(Form::Text(text.into()));
    }
    let word;
    (word, *rest) = rest.split_at(rest.find([' ', '\n', '(', ')'])?);
    Some(Form::Word(word.into()))
}

fn skip_blanks<'a>(rest: &mut &'a str) -> &'a str {
    *rest = rest.trim_start();
    while rest.starts_with(';') {
        *rest = rest.split_once('\n').map_or("", |(_, next)| next).trim_start();
    }
    rest
}
