//! The `.env` file in an agent's folder, from which the agent sets variables as it starts.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::{Context, Result};

use super::command::is_about_proxy;
use crate::Access;
use crate::discover::Scope;
use crate::facts::{Findings, SharedFile};

pub const NAME: &str = ".env";

/// Every value that the file gives a variable, whichever of them the agent ends up with.
#[derive(Default)]
pub struct DotEnv(BTreeSet<(String, String)>);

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
            false => !assignment(line).is_some_and(|it| is_about_proxy(&it.0.into())),
        };
        let copy: String = lines().filter(is_kept).collect();
        if copy != text {
            (file.source, file.blank) = (None, Access::File(copy.into()));
        }
        // The agents differ in what they make of a line with a stray quote, and of the lines after it.
        let whole = dotenvy::from_read_iter(text.as_bytes()).flatten();
        Ok(Self(whole.chain(lines().filter_map(assignment)).collect()))
    }

    pub fn values(&self, name: &str) -> Vec<&str> {
        self.0.iter().filter(|it| it.0 == name).map(|it| &*it.1).collect()
    }

    pub fn proxies(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let all = self.0.iter().map(|(name, value)| (name.into(), value.into()));
        all.filter(|(name, _)| is_about_proxy(name))
    }
}

/// What one line sets. Gemini CLI takes the rest of a line that Codex would skip.
fn assignment(line: &str) -> Option<(String, String)> {
    dotenvy::from_read_iter(line.trim().as_bytes()).next()?.ok().or_else(|| {
        let (name, value) = line.split_once('=')?;
        Some((name.split_whitespace().last()?.into(), value.trim().into()))
    })
}
