//! The ceiling's format. Both of its tables have the keys of a config file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Ceiling;
use crate::config::{self, Document, check_key, items, setting};
use crate::{GitHub, Origin, Rule, Setting};

const KEYS: [&str; 4] = ["version", "contact", "always", "at-most"];
/// These keys only take away, or grant nothing, so there is no most of them.
const NEVER_LIMITED: [&str; 5] = ["deny", "deny-write", "deny-host", "quiet", "record"];

impl Ceiling {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let document = Document::of(path, text);
        let mut ceiling = Self { file: path.to_owned(), ..Self::default() };
        let top = document.table()?;
        for (key, value) in config::in_order(&top) {
            let (name, place) = (&**key.get_ref(), || document.origin(key.span()).to_string());
            let table = || {
                let table = value.get_ref().as_table();
                table.with_context(|| format!("{}: write it as the table [{name}]", place()))
            };
            match name {
                "version" => drop(setting(name, value.get_ref()).with_context(place)?),
                "contact" => {
                    let text = value.get_ref().as_str().context("`contact` takes text in quotes");
                    ceiling.contact = Some(text.with_context(place)?.trim().to_owned());
                }
                "always" => ceiling.read_always(table()?.clone(), &document)?,
                "at-most" => ceiling.read_at_most(table()?, &document)?,
                _ if config::keys().chain(NEVER_LIMITED).any(|it| it == name) => {
                    bail!("{}: `{name}` belongs under [always] or [at-most]", place())
                }
                _ => drop(check_key(name, KEYS).with_context(place)?),
            }
        }
        ceiling.contact.take_if(|it| it.is_empty());
        for Rule { value, origin } in &ceiling.always.rules {
            let is_stricter = |it: &&Rule<Setting>| {
                it.value.key() == value.key() && it.value.looseness() < value.looseness()
            };
            if let Some(bound) = ceiling.at_most.iter().find(is_stricter) {
                bail!("{origin}: `{}` is looser than {} permits", value.key(), bound.origin);
            }
        }
        Ok(ceiling)
    }

    fn read_always(&mut self, mut table: DeTable, document: &Document) -> Result<()> {
        if let Some(record) = table.remove("record") {
            ensure!(
                record.get_ref().as_str().is_some_and(|it| it.eq_ignore_ascii_case("syslog")),
                "{}: `record` takes \"syslog\"",
                document.origin(record.span())
            );
            self.records_to_syslog = true;
        }
        self.always = document.config(&table)?;
        Ok(())
    }

    fn read_at_most(&mut self, table: &DeTable, document: &Document) -> Result<()> {
        for (key, value) in config::in_order(table) {
            let origin = document.origin(key.span());
            let place = || origin.to_string();
            let name = check_key(key.get_ref(), config::keys().chain(NEVER_LIMITED))
                .with_context(place)?;
            ensure!(!NEVER_LIMITED.contains(&name), "{origin}: `{name}` belongs under [always]");
            if let Origin::File(_, line) = origin {
                self.limited.insert(name, line);
            }
            let agents = value.get_ref().as_array().filter(|_| name == "as");
            for item in
                agents.map_or_else(|| items(name, value), |it| Ok(it)).with_context(place)?
            {
                let origin = document.origin(item.span());
                let value = self.read_item(name, item).with_context(|| origin.to_string())?;
                self.at_most.extend(value.map(|value| Rule { value, origin }));
            }
        }
        Ok(())
    }

    fn read_item(&mut self, key: &str, item: &Spanned<DeValue>) -> Result<Option<Setting>> {
        match (key, item.get_ref().as_str()) {
            ("accept", id) => {
                let id =
                    id.context("here, `accept` takes the ids that users may accept, in quotes")?;
                self.acceptable.push(id.to_owned());
                Ok(None)
            }
            ("github", Some(text)) => Ok(Some(Setting::GitHub(GitHub::parse_bound(text)?))),
            _ => {
                let mut value = setting(key, item.get_ref())?;
                let path = value.as_mut().and_then(Setting::path_mut);
                ensure!(
                    !path.is_some_and(|it| it.to_string_lossy().contains('*')),
                    "`{key}` takes no pattern; a folder covers all that it holds"
                );
                Ok(value)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Ceiling> {
        let mut ceiling = Ceiling::parse("c".as_ref(), text)?;
        ceiling.place(|path| Some(path.to_owned()));
        Ok(ceiling)
    }

    #[test]
    fn a_ceiling_that_could_be_misread_is_refused_with_its_line() {
        for (text, complaint) in [
            ("version = 2\nnews = 1", "c:1: this Blackwall reads only version 1"),
            ("[at_most]", "c:1: `at_most` is no key; the nearest is `at-most`"),
            ("read = []", "c:1: `read` belongs under"),
            ("always = 1", "c:1: write it as the table"),
            ("[at-most]\ndeny = []", "c:2: `deny` belongs under [always]"),
            ("[at-most]\nallow-hosts = []", "c:2: `allow-hosts` is no key"),
            ("[at-most]\nread = '~'", "c:2: `read` takes a list"),
            ("[at-most]\nread = ['/home/*/code']", "c:2: `read` takes no pattern"),
            ("[always]\nrecord = 'file'", "c:2: `record` takes"),
            (
                "[always]\ngit = 'commit'\n[at-most]\ngit = 'read-only'",
                "c:2: `git` is looser than c:4",
            ),
        ] {
            let error = format!("{:#}", parse(text).err().expect(text));
            assert!(error.starts_with(complaint), "{error}");
        }
    }

    #[test]
    fn one_key_is_no_way_round_another() {
        for (text, beyond, within) in [
            ("at-most.read = ['/a']", "-w /b", "-w /a/b"),
            ("at-most = { read = ['/a'], write = ['/b'] }", "-w /a", "-r /b"),
            ("at-most.allow-host = ['x.org']", "--net public", "--host-port 80"),
            ("at-most.allow-host = ['x.org']", "--system-trust", "--gpu"),
            ("at-most.allow-host = ['x.org']", "--secret A=y.org", "--secret A=x.org"),
            ("at-most.allow-host = ['github.com']", "--github a/b", "--net none"),
            ("at-most = { allow-host = [], github = ['a/*'] }", "--github b/a", "--github a/b"),
            ("at-most.host-port = [1]", "--allow-host localhost:2", "--allow-host 127.0.0.1:1"),
            ("at-most.host-port = [1]", "--share-loopback", "--publish 2"),
            ("at-most.net = 'none'", "--allow-host x.org", "--deny-host x.org"),
            ("at-most.max-memory = '1G'", "--max-memory 2G", "--max-memory 1G"),
            ("at-most.as = ['claude']", "--as codex", "--as claude"),
            ("always.git = 'read-only'", "--git commit", "--git read-only"),
            ("always.env = ['A=1']", "--env A=2", "--env B"),
            ("always.env = ['A=1']", "--secret A=x.org", "--secret B=x.org"),
            ("always.private = ['/a']", "-r /a/b", "-r /b"),
            ("always.read = ['/a']\nat-most.read = []", "-r /b", "-r /a"),
        ] {
            let ceiling = parse(text).unwrap();
            let refusal = |flag| ceiling.refusal_of_real(&Setting::from_flag(flag).unwrap());
            assert!(refusal(beyond).is_some() && refusal(within).is_none(), "{text}");
        }
    }
}
