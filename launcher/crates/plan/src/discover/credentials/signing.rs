//! `--sign`: which key the user signs with, and how git inside is to ask for a signature.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use blackwall_paths::files::read_text;
use blackwall_paths::{End, ResolvedPath, TrustedPath};
use blackwall_policy::Origin;
use gix_config::File;

use crate::OWN_FOLDER;
use crate::credentials::{GPG_HELPER, SIGNER_SOCKET, Signer};
use crate::discover::{Scope, find_program, git_settings};
use crate::facts::{Findings, GrantKind};
use crate::git::{Repository, config};

pub fn lend(scope: &Scope, repository: Option<&Repository>, found: &mut Findings) -> Result<()> {
    let Some(rule) = &scope.policy.sign else { return Ok(()) };
    ensure!(
        !scope.policy.is_for_mac(),
        "--sign ({}) cannot be served on a Mac; drop it",
        rule.origin
    );
    let mut lend = || {
        let settings = Settings::of(scope, repository)?;
        let format = settings.get("gpg", "format").unwrap_or("openpgp".into());
        found.credentials.signer = Some(match &*format {
            "ssh" => by_ssh(scope, &settings, &rule.origin, found)?,
            "openpgp" => by_openpgp(scope, &settings, &rule.origin, found)?,
            other => bail!("git's gpg.format is {other}, and Blackwall knows only ssh and openpgp"),
        });
        let for_tags = ["tag.gpgSign", "tag.forceSignAnnotated"].into_iter();
        let for_tags =
            for_tags.filter(|key| settings.users.boolean(*key).ok().flatten() == Some(true));
        let on = for_tags.chain(["commit.gpgSign"]).map(|key| (key.to_owned(), "true".to_owned()));
        found.git_settings.extend(on.chain([("gpg.format".into(), format)]));
        anyhow::Ok(())
    };
    lend().with_context(|| format!("cannot use --sign ({})", rule.origin))
}

/// Git's settings, from the files that no sandbox could have written.
struct Settings {
    users: File,
    repositorys: Option<File>,
}

impl Settings {
    fn of(scope: &Scope, repository: Option<&Repository>) -> Result<Self> {
        let trust = |path: &Path| TrustedPath::new(path, scope.host.resolve(path), &scope.writes);
        let users = git_settings::load_all(scope, repository)?;
        let about_keys = users.sections().filter(|it| {
            ["gpg", "user"]
                .iter()
                .any(|name| it.header().name().eq_ignore_ascii_case(name.as_bytes()))
        });
        about_keys
            .filter_map(|it| it.meta().path.as_deref())
            .try_for_each(|it| trust(it).map(drop))?;
        let is_users = |it: &&Repository| {
            scope.writes.state().is_new_repository(&it.work_tree.join(".git")).is_ok_and(|it| !it)
        };
        let own =
            repository.filter(is_users).and_then(|it| trust(&it.common().real.join("config")).ok());
        Ok(Self { users, repositorys: own.and_then(|it| config::load(&it.resolved().real).ok()?) })
    }

    fn get(&self, section: &str, key: &str) -> Option<String> {
        let mut files = self.repositorys.iter().chain([&self.users]);
        files.find_map(|it| it.string_by(section, None, key)).map(|it| it.to_string())
    }
}

fn by_ssh(
    scope: &Scope,
    settings: &Settings,
    origin: &Origin,
    found: &mut Findings,
) -> Result<Signer> {
    let named = settings.get("user", "signingKey").context("git's user.signingKey is not set")?;
    let (text, key_file) = match named
        .strip_prefix("key::")
        .or(named.starts_with("ssh-").then_some(&*named))
    {
        Some(text) => (text.to_owned(), None),
        None => {
            let private = PathBuf::from(named.strip_suffix(".pub").unwrap_or(&named));
            let trust =
                |path: &Path| TrustedPath::new(path, scope.host.resolve(path), &scope.writes);
            let public = trust(&private.with_added_extension("pub"))?.resolved().real.clone();
            let text =
                read_text(&public).with_context(|| format!("cannot read {}", public.display()))?;
            (
                text,
                trust(&private).ok().map(|it| it.resolved().real.clone()).filter(|it| it.is_file()),
            )
        }
    };
    let public_key = text.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    let inside =
        [("user.signingKey", &*format!("key::{public_key}")), ("gpg.ssh.program", "ssh-keygen")]
            .map(|(key, value)| (key.into(), value.into()));
    found.git_settings.extend(inside);
    ensure!(
        found.variable("SSH_AUTH_SOCK").is_none(),
        "SSH_AUTH_SOCK is passed in, and must lead to the signer; drop that --env"
    );
    found.set_variable("SSH_AUTH_SOCK", SIGNER_SOCKET, origin.clone());
    Ok(Signer::Ssh { public_key, agent: scope.host.path_in("SSH_AUTH_SOCK"), key_file })
}

fn by_openpgp(
    scope: &Scope,
    settings: &Settings,
    origin: &Origin,
    found: &mut Findings,
) -> Result<Signer> {
    let named =
        settings.users.string("gpg.openpgp.program").or(settings.users.string("gpg.program"));
    let name = named.map_or("gpg".into(), |it| it.to_string());
    let program =
        find_program(scope.host, &name).with_context(|| format!("{name} was not found"))?;
    let identity =
        || Some(format!("{} <{}>", settings.get("user", "name")?, settings.get("user", "email")?));
    let key = settings
        .get("user", "signingKey")
        .or_else(identity)
        .context("git's user.signingKey is not set")?;

    let own = ResolvedPath::of(&std::env::current_exe()?);
    let script = format!(
        "#!/bin/sh\nexec {} {GPG_HELPER} \"$@\"\n",
        shlex::try_quote(&own.real.to_string_lossy())?
    );
    let helper = Path::new(OWN_FOLDER).join("gpg");
    let keys = ["gpg.program", "gpg.openpgp.program"];
    found.git_settings.extend(keys.map(|key| (key.into(), helper.display().to_string())));
    found.grant(
        ResolvedPath::as_it_stands(helper, End::Missing),
        GrantKind::Made(script.into()),
        origin.clone(),
    );
    found.grants.extend(scope.imply(own, blackwall_policy::Reason::Broker));
    Ok(Signer::OpenPgp(vec![
        program.resolved().real.clone().into(),
        "--status-fd=2".into(),
        "-bsau".into(),
        key.into(),
    ]))
}
