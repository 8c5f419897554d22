//! The agents that are known: the built-in profiles, and the user's own.

use std::path::{Component, Path};
use std::sync::{LazyLock, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};

use super::Profile;

/// Each file's name and content, gathered by the build script.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/agents.rs"));

static BUILT_IN: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let parse = |(name, text): &(&str, &str)| Profile {
        name: (*name).to_owned(),
        ..serde_json::from_str(text).expect("the profiles are valid")
    };
    SOURCES.iter().map(parse).collect()
});

/// By name, each of the user's profiles, or why it cannot be used.
static USERS: OnceLock<Vec<(String, Result<Profile>)>> = OnceLock::new();

/// Only the first call counts. It comes before the command line is read, which may name any agent.
pub fn set_users_profiles(profiles: Vec<(String, Result<Profile>)>) {
    USERS.get_or_init(|| profiles);
}

/// A profile that cannot be used stops every launch, since it may name files to protect.
pub fn check_users_profiles() -> Result<()> {
    let error = users().find_map(|(_, profile)| profile.as_ref().err());
    error.map_or(Ok(()), |error| Err(anyhow!("{error:#}")))
}

fn users() -> impl Iterator<Item = &'static (String, Result<Profile>)> + Clone {
    USERS.get().into_iter().flatten()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    SOURCES.iter().map(|(name, _)| *name).chain(users().map(|(name, _)| name.as_str()))
}

impl Profile {
    pub fn all() -> impl Iterator<Item = &'static Self> + Clone {
        BUILT_IN.iter().chain(users().filter_map(|(_, profile)| profile.as_ref().ok()))
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        Self::all()
            .find(|profile| profile.name == name)
            .with_context(|| format!("no agent is called {name}"))
    }

    /// Reads one of the user's own profiles.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        ensure!(
            name.starts_with(|it: char| it.is_ascii_lowercase()) && name.chars().all(is_plain),
            "its name must be a letter, followed by letters, digits and dashes, in lower case"
        );
        ensure!(SOURCES.iter().all(|it| it.0 != name), "{name} is built in; choose another name");
        let syntax = |error: toml::de::Error| {
            let line =
                blackwall_paths::files::Lines::of(text).at(error.span().map_or(0, |it| it.start));
            anyhow!("line {line}: {}", error.message())
        };
        // A newer version may have other keys, and that is the thing to say.
        let source: toml::Table = text.parse().map_err(syntax)?;
        ensure!(
            source.get("version").is_none_or(|it| it.as_integer() == Some(1)),
            "this Blackwall reads only version 1; upgrade it"
        );
        let profile = Self {
            name: name.to_owned(),
            source: Some(serde_json::to_value(source)?),
            ..toml::from_str(text).map_err(syntax)?
        };
        profile.check()?;
        Ok(profile)
    }

    /// Some of these paths are written below a private folder, and must not lead out of it.
    fn check(&self) -> Result<()> {
        for path in self.relative_paths() {
            let is_name = |part| matches!(part, Component::Normal(name) if name != "~");
            ensure!(
                path != "" && path.components().all(is_name),
                "`{}` must be a relative path, with no `~` or `..`",
                path.display()
            );
        }
        for folder in self.folders().map(|(_, folder)| folder) {
            ensure!(folder.path.ends_with(&folder.below), "a folder's `below` must end its `path`");
        }
        for host in self.hosts.iter().chain(&self.unneeded_hosts) {
            host.parse::<crate::HostPattern>().with_context(|| format!("bad host `{host}`"))?;
        }
        Ok(())
    }

    fn relative_paths(&self) -> impl Iterator<Item = &Path> {
        let names = [
            &self.shared,
            &self.caches,
            &self.home_caches,
            &self.readable,
            &self.also_sealed,
            &self.project_settings,
            &self.settings.users,
            &self.settings.project,
            &self.context.in_parents,
        ];
        let names = names
            .into_iter()
            .flatten()
            .chain(self.other_folders.keys())
            .chain(self.starter_files.keys())
            .chain(self.settings.saved.keys());
        let names = names.chain(&self.history.folder).chain(&self.context.memory).map(Path::new);
        names
            .chain([Path::new(&self.program)])
            .chain(self.folders().map(|(_, folder)| &*folder.path))
            .chain(self.login.as_ref().map(|it| &*it.file))
            .chain(self.dialogs.as_ref().map(|it| &*it.file))
            .chain(self.arguments.worktree.as_ref().map(|it| &*it.folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAST: &str = "title = 'A'\nprogram = 'a'\nfolder.path = '.a'\n";

    #[test]
    fn the_built_in_profiles_meet_the_rules_for_a_users() {
        Profile::all().try_for_each(Profile::check).unwrap();
    }

    #[test]
    fn a_users_profile_is_refused_with_the_cause() {
        assert!(Profile::parse("a", &format!("\u{feff}{}", LEAST.replace('\n', "\r\n"))).is_ok());
        for (name, more, complaint) in [
            ("claude", "", "built in"),
            ("A.b", "", "lower case"),
            ("a", "version = 2\nnews = 1", "only version 1"),
            ("a", "hots = []", "line 4: unknown field `hots`"),
            ("a", "hosts = ['a b']", "bad host"),
            ("a", "settings.saved.'/etc/a' = 'any'", "relative path"),
            ("a", "login = { file = '../a', tokens = [] }", "relative path"),
            ("a", "permissions.chosen = ['$A=[']", "line 4"),
        ] {
            let error = Profile::parse(name, &format!("{LEAST}{more}")).err().unwrap();
            assert!(format!("{error:#}").contains(complaint), "{error:#}");
        }
    }
}
