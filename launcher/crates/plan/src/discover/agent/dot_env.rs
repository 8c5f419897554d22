//! The `.env` file in an agent's folder, from which the agent sets variables as it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use anyhow::{Context, Result};

use super::command::is_about_proxy;
use crate::Access;
use crate::discover::Scope;
use crate::facts::{Findings, SharedFile};

pub const NAME: &str = ".env";

/// Every value that the file gives a variable. The last is the likeliest to be the one that counts.
#[derive(Default)]
pub struct DotEnv(Vec<(String, String)>);

impl DotEnv {
    /// Reads it, and takes out of the sandbox's copy each proxy, which would lead past Blackwall's, and
    /// each variable that is commented out, which is often an earlier key.
    pub fn take(scope: &Scope, shared: &mut [SharedFile], found: &mut Findings) -> Result<Self> {
        let file = shared.iter_mut().find(|it| it.name == *NAME);
        let source = file.as_ref().and_then(|it| scope.users_settings(it.source.as_ref()?, found));
        let Some((file, source)) = file.zip(source) else { return Ok(Self::default()) };
        let name = scope.host.short(&source.resolved().real);
        let text = source.read_text().with_context(|| format!("cannot read {name}"))?;
        let text = text.trim_start_matches('\u{feff}');
        let lines = || text.split_inclusive(['\n', '\r']);
        let is_kept = |line: &&str| match line.trim_start().starts_with('#') {
            true => !line.contains('='),
            false => !assignment(line).is_some_and(|(name, value)| {
                name.to_lowercase().ends_with("proxy") && value.contains('@')
                    || is_about_proxy(&name.into())
            }),
        };
        let copy: String = lines().filter(is_kept).collect();
        if copy != text {
            (file.source, file.blank) = (None, Access::File(copy.into()));
        }
        // The agents differ in what they make of a line with a stray quote, and of the lines after it.
        let whole = dotenvy::from_read_iter(text.as_bytes()).flatten();
        Ok(Self(lines().filter_map(assignment).chain(whole).collect()))
    }

    pub fn values(&self, name: &str) -> BTreeSet<&str> {
        self.0.iter().filter(|it| it.0 == name).map(|it| &*it.1).collect()
    }

    pub fn proxies(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let last: BTreeMap<OsString, OsString> =
            self.0.iter().map(|(name, value)| (name.into(), value.into())).collect();
        last.into_iter().filter(|(name, value)| is_about_proxy(name) && !value.is_empty())
    }
}

/// What one line sets. Gemini CLI takes the rest of a line that Codex would skip.
fn assignment(line: &str) -> Option<(String, String)> {
    dotenvy::from_read_iter(line.trim().as_bytes()).next()?.ok().or_else(|| {
        let (name, value) = line.split_once('=')?;
        Some((name.split_whitespace().last()?.into(), value.trim().into()))
    })
}
