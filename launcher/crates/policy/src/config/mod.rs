//! The config file's format. docs/configuration.md describes it.

#[cfg(test)]
mod schema;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use blackwall_paths::files::Lines;
use clap::ValueEnum;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue, ValueDeserializer};
use toml_writer::ToTomlValue;

use super::{
    Acceptance, Draft, Git, Network, Origin, Preset, Resource, Rule, Setting, Variable, acceptance,
};
use crate::agent;

const LISTS: [&str; 14] = [
    "read",
    "write",
    "deny",
    "deny-write",
    "private",
    "env",
    "secret",
    "github",
    "allow-host",
    "deny-host",
    "host-port",
    "publish",
    "socket",
    "accept",
];
const OTHERS: [&str; 13] = [
    "version",
    "share-loopback",
    "system-trust",
    "gpu",
    "net",
    "git",
    "sign",
    "login",
    "snapshot",
    "draft",
    "as",
    "prompts",
    "quiet",
];

#[derive(Default)]
pub struct Config {
    pub rules: Vec<Rule<Setting>>,
    pub acceptances: Vec<Acceptance>,
}

pub fn keys() -> impl Iterator<Item = &'static str> {
    LISTS.into_iter().chain(OTHERS).chain(Resource::ALL.map(Resource::key)).chain(Preset::names())
}

/// The one of `known` that `word` was most likely meant to be.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let word: String = word.to_lowercase().chars().take(60).collect();
    let likeness = |key: &&str| (strsim::jaro_winkler(&word, &key.to_lowercase()) * 1e6) as u32;
    known.into_iter().max_by_key(likeness).unwrap_or_default()
}

/// Whether `word` is `known` with a slip of the finger.
pub fn is_slip_for(word: &str, known: &str) -> bool {
    word.len() < 60 && strsim::osa_distance(&word.to_lowercase(), known) <= known.len().div_ceil(4)
}

impl Config {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let document = Document::of(path, text);
        document.config(&document.table()?)
    }
}

/// A file's text, for reading its tables and naming their lines.
pub(crate) struct Document<'a> {
    path: &'a Path,
    text: &'a str,
    lines: Lines,
}

impl<'a> Document<'a> {
    pub fn of(path: &'a Path, text: &'a str) -> Self {
        Self { path, text, lines: Lines::of(text) }
    }

    pub fn origin(&self, span: Range<usize>) -> Origin {
        Origin::File(self.path.to_owned(), self.lines.at(span.start))
    }

    fn syntax(&self, error: &toml::de::Error) -> anyhow::Error {
        anyhow!("{}: {}", self.origin(error.span().unwrap_or_default()), error.message())
    }

    pub fn table(&self) -> Result<DeTable<'a>> {
        Ok(DeTable::parse(self.text).map_err(|it| self.syntax(&it))?.into_inner())
    }

    pub fn config(&self, table: &DeTable) -> Result<Config> {
        let (mut config, mut accepted) = (Config::default(), HashSet::new());
        for (key, value) in in_order(table) {
            let place = || self.origin(key.span()).to_string();
            let name = check_key(key.get_ref(), keys()).with_context(place)?;
            for item in items(name, value).with_context(place)? {
                let origin = self.origin(item.span());
                if name == "accept" {
                    let one = self.acceptance(item)?;
                    ensure!(
                        accepted.insert(one.id.clone()),
                        "{origin}: {} is accepted twice",
                        one.id
                    );
                    config.acceptances.push(one);
                } else if let Some(value) =
                    setting(name, item.get_ref()).with_context(|| origin.to_string())?
                {
                    config.rules.push(Rule { value, origin });
                }
            }
        }
        Ok(config)
    }

    fn acceptance(&self, item: &Spanned<DeValue>) -> Result<Acceptance> {
        for key in item.get_ref().as_table().into_iter().flat_map(|table| table.keys()) {
            check_key(key.get_ref(), acceptance::KEYS)
                .with_context(|| self.origin(key.span()).to_string())?;
        }
        Acceptance::deserialize(ValueDeserializer::from(item.clone()))
            .map_err(|it| self.syntax(&it))
    }
}

/// As they are written, but `version` first: a newer one may have other keys, and that is the thing to say.
pub(crate) fn in_order<'a, 'i>(
    table: &'a DeTable<'i>,
) -> Vec<(&'a Spanned<DeString<'i>>, &'a Spanned<DeValue<'i>>)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| (key.get_ref() != "version", key.span().start));
    entries
}

pub(crate) fn check_key(
    key: &str,
    known: impl IntoIterator<Item = &'static str>,
) -> Result<&'static str> {
    let nearest = nearest(key, known);
    ensure!(nearest == key, "`{key}` is no key; the nearest is `{nearest}`");
    Ok(nearest)
}

pub(crate) fn items<'a, 'i>(
    key: &str,
    value: &'a Spanned<DeValue<'i>>,
) -> Result<&'a [Spanned<DeValue<'i>>]> {
    if !LISTS.contains(&key) {
        return Ok(std::slice::from_ref(value));
    }
    let list = value.get_ref().as_array().map(|list| &list[..]);
    list.with_context(|| {
        format!("`{key}` takes a list, as in {key} = [...], not {}", kind(value.get_ref()))
    })
}

/// Whether a shell would expand this path, as `$HOME/x` or `~user`, where a config file does not.
fn looks_expandable(path: &Path) -> bool {
    matches!(path.as_os_str().as_encoded_bytes(), [b'$' | b'~', ..]) && !path.starts_with("~")
}

fn kind(value: &DeValue) -> String {
    let name = value.type_str();
    format!("{} {name}", if name.starts_with(['a', 'i']) { "an" } else { "a" })
}

pub(crate) fn setting(key: &str, value: &DeValue) -> Result<Option<Setting>> {
    let wrong = |wanted: &str| format!("`{key}` takes {wanted}, not {}", kind(value));
    let text = || {
        let text = value.as_str().with_context(|| wrong("text in quotes"))?;
        ensure!(
            !text.is_empty() && !text.contains('\0'),
            "`{key}` has text that is empty, or holds a NUL"
        );
        Ok(text)
    };
    let path = || {
        let text = text()?;
        ensure!(
            !looks_expandable(text.as_ref()),
            "only ~/ is expanded in a path; for a file really called `{text}`, put ./ in front"
        );
        Ok(text.into())
    };
    let host =
        || text().and_then(|text| text.parse().with_context(|| format!("bad host `{text}`")));
    let switch = || value.as_bool().with_context(|| wrong("true or false"));
    let number = || {
        let number = value.as_integer().with_context(|| wrong("a number"))?;
        anyhow::Ok(u16::from_str_radix(number.as_str(), number.radix()).ok().filter(|it| *it != 0))
    };
    let number_or_text = || match value.as_integer() {
        Some(number) => Ok(i64::from_str_radix(number.as_str(), number.radix())?.to_string()),
        None if value.is_str() => text().map(str::to_owned),
        None => bail!(wrong("a number, or text in quotes")),
    };
    if let Some(resource) = Resource::ALL.into_iter().find(|it| it.key() == key) {
        let limit = resource.parse(&number_or_text()?).with_context(|| format!("bad `{key}`"))?;
        return Ok(Some(Setting::Limit(limit)));
    }
    Ok(Some(match key {
        "version" if number()? == Some(1) => return Ok(None),
        "version" => bail!("this Blackwall reads only version 1; upgrade it"),
        "read" => Setting::Read(path()?),
        "write" => Setting::Write(path()?),
        "deny" => Setting::Deny(path()?),
        "deny-write" => Setting::DenyWrite(path()?),
        "private" => Setting::Private(path()?),
        "gpu" => Setting::Gpu(switch()?),
        "env" => Setting::Env(Variable::parse(text()?.as_ref())?),
        "secret" => Setting::Secret(text()?.parse().context("bad `secret`")?),
        "github" => Setting::GitHub(text()?.parse().context("bad `github`")?),
        "sign" => Setting::Sign(switch()?),
        "login" => Setting::Login(choice(key, text()?)?),
        "allow-host" => Setting::AllowHost(host()?),
        "deny-host" => Setting::DenyHost(host()?),
        "host-port" => Setting::HostPort(number()?.context("a port is from 1 to 65535")?),
        "publish" => Setting::Publish(number_or_text()?.parse()?),
        "socket" => Setting::Socket(path()?),
        "share-loopback" => Setting::ShareLoopback(switch()?),
        "system-trust" => Setting::SystemTrust(switch()?),
        "net" => Setting::Net(choice::<Network>(key, text()?)?),
        "git" => Setting::Git(choice::<Git>(key, text()?)?),
        "snapshot" => Setting::Snapshot(switch()?),
        "draft" => Setting::Draft(match value.as_bool() {
            Some(true) => Draft::New,
            Some(false) => Draft::Off,
            None => value.as_str().with_context(|| wrong("true, false or a name"))?.parse()?,
        }),
        "as" => {
            let (name, known) = (text()?, agent::names().collect::<Vec<_>>());
            ensure!(known.contains(&name), "`as` takes {}", known.join(" or "));
            Setting::As(name.to_owned())
        }
        "prompts" => Setting::Prompts(switch()?),
        "quiet" => Setting::Quiet(switch()?),
        _ => Setting::Preset(nearest(key, Preset::names()), switch()?),
    }))
}

impl Setting {
    /// The reverse of how it is displayed, for the rules that a report lists.
    pub fn from_flag(text: &str) -> Option<Self> {
        let (flag, argument) = text.split_once([' ', '=']).unwrap_or((text, ""));
        let key = match flag {
            "-r" => "read",
            "-w" => "write",
            _ => keys().find(|key| flag.strip_prefix("--") == Some(key))?,
        };
        let value = match (key, argument) {
            (_, "") => "true".to_owned(),
            ("host-port", port) => port.to_owned(),
            _ if looks_expandable(argument.as_ref()) => format!("./{argument}").to_toml_value(),
            _ => argument.to_toml_value(),
        };
        setting(key, DeValue::parse(&value).ok()?.get_ref()).ok()?
    }
}

fn choice<T: ValueEnum>(key: &str, text: &str) -> Result<T> {
    T::from_str(text, true).map_err(|_| {
        let names = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = names.map(|name| format!("\"{}\"", name.get_name())).collect();
        anyhow!("`{key}` takes {}", names.join(" or "))
    })
}

/// The text of a config that holds `settings`, each once.
pub fn render<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Result<String> {
    let (mut values, mut seen) = (BTreeMap::<_, (bool, Vec<_>)>::new(), HashSet::new());
    for setting in settings {
        let mut setting = setting.clone();
        if let Some(path) = setting.path_mut().filter(|path| looks_expandable(path)) {
            *path = Path::new(".").join(&path);
        }
        let setting = &setting;
        let value = match (setting, setting.argument()) {
            (Setting::HostPort(_) | Setting::Publish(_) | Setting::Limit(_), Some(text))
                if text.as_encoded_bytes().iter().all(u8::is_ascii_digit) =>
            {
                text.display().to_string()
            }
            (
                Setting::ShareLoopback(on)
                | Setting::SystemTrust(on)
                | Setting::Gpu(on)
                | Setting::Sign(on)
                | Setting::Snapshot(on)
                | Setting::Preset(_, on)
                | Setting::Prompts(on)
                | Setting::Quiet(on),
                _,
            ) => on.to_string(),
            (Setting::Draft(draft), None) => (*draft == Draft::New).to_string(),
            (_, text) => text
                .unwrap_or_default()
                .to_str()
                .with_context(|| format!("{setting} is not UTF-8, and so cannot be saved"))?
                .to_toml_value(),
        };
        if !setting.is_listed() || seen.insert((setting.key(), value.clone())) {
            values.entry(setting.key()).or_insert((setting.is_listed(), Vec::new())).1.push(value);
        }
    }
    let mut text = "version = 1\n".to_owned();
    for (key, (listed, values)) in keys().filter_map(|key| Some((key, values.get(key)?))) {
        text += &match (listed, &values[..]) {
            (false, [.., last]) => format!("{key} = {last}\n"),
            (_, [one]) => format!("{key} = [{one}]\n"),
            _ => format!("{key} = [\n  {},\n]\n", values.join(",\n  ")),
        };
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_name_that_a_shell_would_expand_reads_back_as_that_name() {
        let settings = ["~x", "$x", "~/x"].map(|path| Setting::Deny(path.into()));
        let config = Config::parse("f".as_ref(), &render(&settings).unwrap()).unwrap();
        let read: Vec<_> = config.rules.into_iter().map(|rule| rule.value).collect();
        assert_eq!(read, ["./~x", "./$x", "~/x"].map(|path| Setting::Deny(path.into())));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn what_is_rendered_reads_back_the_same(path in "/[^\0]{0,20}", value in "[^\0]{0,9}", port in 1_u16.., on: bool) {
            let settings = [
                Setting::Deny(path.into()),
                Setting::Env(Variable { name: "NAME".into(), value: Some(value.into()) }),
                Setting::AllowHost(format!("*.example.org:{port}").parse().unwrap()),
                Setting::HostPort(port),
                Setting::Publish(format!("{port}:80").parse().unwrap()),
                Setting::Git(Git::Commit),
                Setting::Limit(Resource::Time.parse(&port.to_string()).unwrap()),
                Setting::Preset("rust", on),
            ];
            let config = Config::parse("f".as_ref(), &render(&settings).unwrap()).unwrap();
            prop_assert_eq!(config.rules.into_iter().map(|rule| rule.value).collect::<Vec<_>>(), settings);
        }
    }
}
