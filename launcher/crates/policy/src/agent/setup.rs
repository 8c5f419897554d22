//! What the user has set up for an agent, and the conditions that a profile puts on that.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use glob::Pattern;
use serde::Deserialize;
use serde_json::Value;

use super::arguments::is_given;
use super::settings::{select, strings_in};

/// As the agent would find it with no sandbox.
#[derive(Clone, Default)]
pub struct Setup {
    pub arguments: Vec<OsString>,
    /// With those that the settings set.
    pub variables: BTreeMap<OsString, OsString>,
    pub settings: Value,
    /// The pointer to the name that stands for `{provider}` in other pointers.
    pub provider: Option<String>,
    /// The folders that `{project}` stands for in a test: the project, and the top of its repository.
    pub projects: Vec<PathBuf>,
    pub login: Value,
    pub dialogs: Value,
}

/// Tests that must all hold. In a list of conditions, any one is enough.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Condition(Vec<Test>);

struct Test {
    is_negated: bool,
    subject: String,
    value: Option<Pattern>,
}

impl TryFrom<String> for Condition {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let test = |word: &str| {
            let bare = word.trim_start_matches('!');
            let (subject, value) = bare.split_once('=').map_or((bare, None), |(a, b)| (a, Some(b)));
            let value = value.map(Pattern::new).transpose()?;
            Ok(Test { is_negated: bare != word, subject: subject.to_owned(), value })
        };
        text.split_whitespace().map(test).collect::<Result<_, _>>().map(Self)
    }
}

impl Setup {
    /// `exists` is asked about a path that is absolute, or starts with `~/` or `./`.
    pub fn meets(&self, conditions: &[Condition], exists: &dyn Fn(&Path) -> bool) -> bool {
        let holds = |test: &Test| self.holds(test, exists) != test.is_negated;
        conditions.iter().any(|Condition(tests)| tests.iter().all(holds))
    }

    fn holds(
        &self,
        Test { subject, value: wanted, .. }: &Test,
        exists: &dyn Fn(&Path) -> bool,
    ) -> bool {
        let is_on = |text: &str| match wanted {
            Some(pattern) => pattern.matches(text),
            None => !["", "0", "false", "no", "off"].contains(&&*text.trim().to_lowercase()),
        };
        let any_is_on = |file: &Value, pointer: &str| {
            let pointer = self.with_provider(pointer);
            let each = self
                .projects
                .iter()
                .map(|it| pointer.replace("{project}", &escaped(&it.to_string_lossy())));
            each.chain([pointer.clone()]).flat_map(|it| select(file, &it)).any(|value| match wanted
            {
                Some(_) => strings_in(value).into_iter().any(is_on),
                None => !matches!(value, Value::Null | Value::Bool(false)),
            })
        };
        match subject.split_once(':') {
            Some(("login", pointer)) => any_is_on(&self.login, pointer),
            Some(("dialogs", pointer)) => any_is_on(&self.dialogs, pointer),
            Some(("file", path)) => self.expand(path).is_some_and(|it| exists(&PathBuf::from(it))),
            _ if subject.starts_with("~/") || subject.starts_with("./") => exists(subject.as_ref()),
            _ if subject.starts_with('/') => any_is_on(&self.settings, subject),
            _ => match subject.strip_prefix('$') {
                Some(name) => self.variable(name).is_some_and(is_on),
                None => is_given(&self.arguments, subject),
            },
        }
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// Fills in `$NAME` and `${NAME:-DEFAULT}`. Returns `None` if one is not set.
    pub fn expand(&self, text: &str) -> Option<String> {
        let look_up = |name: &str| self.variable(name).map(Some).ok_or(());
        shellexpand::env_with_context(text, look_up).ok().map(Into::into)
    }

    pub fn with_provider(&self, pointer: &str) -> String {
        let name = self.provider.as_ref().and_then(|it| self.settings.pointer(it)?.as_str());
        pointer.replace("{provider}", &escaped(name.unwrap_or_default()))
    }

    /// Every string at or below `pointers` in one of the settings files.
    pub fn strings<'a>(&self, file: &'a Value, pointers: &[String]) -> Vec<&'a str> {
        let values = pointers.iter().flat_map(|it| select(file, &self.with_provider(it)));
        values.flat_map(strings_in).collect()
    }
}

/// As a key is spelt in a pointer.
fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn conditions_test_variables_settings_arguments_and_files() {
        let setup = Setup {
            arguments: ["-sread-only", "--mode=x", "--", "--late"].map(Into::into).into(),
            variables: [("ON", "1"), ("OFF", "False"), ("KEY", "/key")]
                .map(|(a, b)| (a.into(), b.into()))
                .into(),
            settings: json!({"on": true, "off": false, "modes": ["a", "b"], "all": {"x": {"url": "u"}}}),
            ..Setup::default()
        };
        let meets =
            |text: &str| setup.meets(&[text.to_owned().try_into().unwrap()], &|it| it == "/key");
        for text in
            ["$ON", "$OFF=*", "/on !/off", "/modes=b", "/all/*/url", "-s", "--mode", "file:$KEY"]
        {
            assert!(meets(text), "{text}");
        }
        for text in
            ["$OFF", "$NONE=*", "/on /off", "/modes=c", "--mod", "--late", "file:$NONE", "~/a"]
        {
            assert!(!meets(text), "{text}");
        }
    }
}
