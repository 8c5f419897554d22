//! The rules that lend a credential to a sandbox without letting it in.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::{Destination, HostPattern};

/// `--secret NAME=HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Secret {
    pub name: String,
    pub host: Destination,
    pub port: u16,
}

/// `--github OWNER/REPO[:BRANCH]`.
#[derive(Clone, Debug, PartialEq)]
pub struct GitHub {
    /// As in `OWNER/REPO`. GitHub takes it in any letter case.
    pub repository: String,
    /// The branches that may be pushed to.
    pub branches: Option<glob::Pattern>,
}

/// Where the agent's own login is. The stricter mode is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "kebab-case"))]
pub enum Login {
    Inside,
    Outside,
}

impl FromStr for Secret {
    type Err = anyhow::Error;

    /// No error quotes the text, since a user may have put the value there by mistake.
    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "give a variable's name and the one host that its value is for, as in API_TOKEN=api.example.org";
        let (name, host) = text.split_once('=').context(FORM)?;
        let is_name = name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        ensure!(is_name && !name.is_empty(), FORM);
        let pattern: HostPattern = host.parse().ok().context(FORM)?;
        let port = if pattern.has_port() { pattern.ports()[0] } else { 443 };
        Ok(Self { name: name.into(), host: pattern.destination().context(FORM)?.clone(), port })
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.name, self.host)?;
        if self.port == 443 { Ok(()) } else { write!(out, ":{}", self.port) }
    }
}

impl GitHub {
    pub fn hosts() -> [HostPattern; 2] {
        ["github.com", "api.github.com"]
            .map(|it| HostPattern::exactly(Destination::Name(it.into()), 443))
    }

    /// As a ceiling has it, where `OWNER/*` stands for all of an owner's repositories.
    pub(crate) fn parse_bound(text: &str) -> Result<Self> {
        match text.split_once('/') {
            Some((owner, rest)) if rest == "*" || rest.starts_with("*:") => {
                let rule: Self = format!("{owner}/any{}", &rest[1..]).parse()?;
                Ok(Self { repository: format!("{owner}/*"), ..rule })
            }
            _ => text.parse(),
        }
    }

    /// Whether it lends all that `other` does.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.repository.to_lowercase());
        let covers = |ours: &str, theirs: &str| {
            let start = ours.strip_suffix('*').filter(|it| !it.contains(['*', '?', '[']));
            ours == theirs || start.is_some_and(|start| theirs.starts_with(start))
        };
        covers(&ours, &theirs)
            && other.branches.as_ref().is_none_or(|theirs| {
                self.branches.as_ref().is_some_and(|ours| covers(ours.as_str(), theirs.as_str()))
            })
    }

    pub fn may_push_to(&self, branch: &str) -> bool {
        self.branches.as_ref().is_some_and(|it| it.matches(branch))
    }
}

impl FromStr for GitHub {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (repository, branches) =
            text.split_once(':').map_or((text, None), |it| (it.0, Some(it.1)));
        let repository = repository.strip_suffix(".git").unwrap_or(repository);
        let is_name = |name: &str| {
            name.bytes().any(|it| it != b'.')
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
        };
        ensure!(
            repository.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
                && branches.is_none_or(|it| !it.is_empty()
                    && !it.starts_with("refs/")
                    && !it.contains([':', ' '])),
            "write it as OWNER/REPO, or with the branches that may be pushed to, as in OWNER/REPO:agent/*"
        );
        Ok(Self {
            repository: repository.into(),
            branches: branches.map(glob::Pattern::new).transpose()?,
        })
    }
}

impl fmt::Display for GitHub {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.repository)?;
        self.branches.iter().try_for_each(|it| write!(out, ":{it}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_reads_back_as_it_prints_and_a_wide_one_is_refused() {
        for text in ["A=a.example", "a_1=a.example:8443", "A=[::1]:80"] {
            assert_eq!(text.parse::<Secret>().unwrap().to_string(), text);
        }
        for text in [
            "A",
            "=a.example",
            "A=*.example",
            "A=10.0.0.0/8",
            "A=https://a.example",
            "A B=a.example",
        ] {
            assert!(text.parse::<Secret>().is_err(), "{text}");
        }
        assert_eq!("a/b.git:x/*".parse::<GitHub>().unwrap().to_string(), "a/b:x/*");
        for text in
            ["a", "a/*", "a/..", "a/b/c", "a/b:", "a/b:refs/heads/x", "https://github.com/a/b"]
        {
            assert!(text.parse::<GitHub>().is_err(), "{text}");
        }
    }
}
