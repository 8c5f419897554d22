//! An agent's own tokens: finding each, and the paths to which the broker may add it.

use std::path::Path;

use anyhow::{Result, ensure};
use blackwall_policy::agent::credentials::Key;
use blackwall_policy::agent::settings::{dig, read_dialogs, select, strings_in};
use blackwall_policy::{Destination, Login, Origin, Setting};
use blackwall_store::AgentRecord;
use serde_json::Value;
use url::Url;

use super::dot_env::{self, DotEnv};
use super::files::Fault;
use super::layers::{LayerKind, Layers};
use super::services::variable_in;
use crate::credentials::token::{self, is_lasting_stand_in};
use crate::credentials::{
    Brokered, BrokeredLogin, Credentials, Requests, SHORTEST_KEY, Token, Use,
};
use crate::discover::Scope;
use crate::facts::{Findings, SharedFile};
use crate::{Access, Agent};

struct Search<'a> {
    scope: &'a Scope<'a>,
    layers: &'a Layers,
    /// The user's login, and any that was made inside.
    logins: Vec<Value>,
    /// The same for the file in which the agent remembers its dialogs.
    dialogs: Vec<Value>,
    dot_env: &'a DotEnv,
}

pub fn keep_outside(
    scope: &Scope,
    layers: &Layers,
    agent: &Agent,
    dot_env: &DotEnv,
    shared: &mut [SharedFile],
    found: &mut Findings,
) -> Result<()> {
    let (profile, mode) = (agent.profile, scope.policy.login.as_ref());
    // Copilot keeps its login there.
    let followed = profile
        .dialogs
        .iter()
        .flat_map(|it| &it.follow)
        .map(|keys| dig(&layers.trusted.dialogs, keys, &scope.host.folder));
    found.credentials.admitted.extend(followed.flat_map(strings_in).map(Token::new));
    let texts = with_texts(scope, shared, found);
    let search = Search {
        dot_env,
        logins: logins(layers, agent),
        dialogs: dialogs(layers, agent),
        scope,
        layers,
    };
    let reasons: Vec<_> =
        profile.stays_inside.iter().filter(|it| layers.meets(&it.when, scope.host)).collect();
    let inside =
        |why: &str| format!("{}'s credentials are inside the sandbox, since {why}", profile.title);
    let is_permitted_inside = |why: &str| match scope.policy.ceiling.as_ref() {
        Some(ceiling)
            if let Some(bound) = ceiling.refusal_of_real(&Setting::Login(Login::Inside)) =>
        {
            Err(anyhow::anyhow!("{why}: {}", ceiling.explain("a login inside", bound)))
        }
        _ => Ok(()),
    };
    let brokered =
        match (mode.filter(|it| it.value == Login::Inside), reasons.iter().find(|it| it.all)) {
            (Some(rule), _) => {
                found
                    .credentials
                    .inside
                    .push(inside(&format!("of --login inside ({})", rule.origin)));
                return Ok(());
            }
            (None, Some(reason)) => Err(reason.say.clone()),
            (None, None) => search.credentials(agent),
        };
    let credentials = match brokered {
        Ok(credentials) => credentials,
        Err(why) => {
            is_permitted_inside(&why)?;
            ensure!(
                mode.is_none(),
                "--login outside cannot be kept, since {why}; use --login inside"
            );
            found.notes.push(inside(&why));
            found.credentials.inside.push(inside(&why));
            return Ok(());
        }
    };
    found.credentials.inside.extend(reasons.iter().map(|it| inside(&it.say)));
    if layers.faults.iter().any(|it| matches!(it, Fault::Syntax(_, LayerKind::File))) {
        let why =
            inside("a settings file that cannot be read is copied in, with any key that it holds");
        found.notes.push(why.clone());
        found.credentials.inside.push(why);
    }
    match (&credentials.login, layers.trusted.login.as_object()) {
        (Some(login), Some(users))
            if users.iter().any(|(key, it)| {
                !login.layout.shown.contains(key) && !strings_in(it).is_empty()
            }) =>
        {
            found.once.push(format!("{}'s logins to MCP servers and the like are left out; sign in to those inside, or use --login inside", profile.title));
        }
        (None, Some(_)) if holds_more(&layers.trusted.login, &credentials) => {
            found
                .credentials
                .inside
                .push(inside("its login file holds one that cannot be brokered"));
        }
        _ => {}
    }
    if let Some(BrokeredLogin { own, users: Some(users), .. }) = &credentials.login
        && own != users
        && own.exists()
        && users.exists()
    {
        found.once.push(format!(
            "{} uses the login that was made inside this project, and not yours; sign out inside to change that",
            profile.title
        ));
    }
    for (file, text) in texts {
        let concealed = credentials.conceal(text.as_bytes());
        if concealed != text.as_bytes() {
            (file.source, file.blank) = (None, Access::File(concealed));
        }
    }
    if let Some(why) = found.credentials.inside.first().filter(|_| mode.is_some()) {
        is_permitted_inside(why)?;
        anyhow::bail!("--login outside cannot be kept: {why}; drop it");
    }
    found.credentials.admitted.extend(credentials.admitted);
    found.credentials.secrets.extend(credentials.secrets);
    found.credentials.login = credentials.login;
    let saved = strings_in(&layers.trusted.login).into_iter().map(Token::new);
    found.credentials.saved_keys = Some(saved.collect());
    Ok(())
}

/// Those of the shared files that may hold a key.
fn with_texts<'a>(
    scope: &Scope,
    shared: &'a mut [SharedFile],
    found: &mut Findings,
) -> Vec<(&'a mut SharedFile, String)> {
    let may_hold_one =
        |it: &Path| it == dot_env::NAME || it.extension().is_some_and(|it| it == "toml");
    let with_text = |file: &'a mut SharedFile| {
        let text = match (&file.source, &file.blank) {
            (None, Access::File(copy)) => String::from_utf8(copy.clone()).ok()?,
            (source, _) => scope.users_settings(source.as_ref()?, found)?.read_text().ok()?,
        };
        Some((file, text))
    };
    shared.iter_mut().filter(|it| may_hold_one(&it.name)).filter_map(with_text).collect()
}

/// Whether a login file that is copied in has a token that gets no stand-in.
fn holds_more(login: &Value, credentials: &Credentials) -> bool {
    let stays = |text: &str| credentials.conceal(text.as_bytes()) == text.as_bytes();
    strings_in(login).into_iter().any(|it| it.len() >= SHORTEST_KEY && stays(it))
}

fn dialogs(layers: &Layers, agent: &Agent) -> Vec<Value> {
    let has_oauth = agent.profile.login.iter().any(|it| it.oauth.is_some());
    let private = agent.profile.dialogs.iter().map(|it| agent.private.join(&it.file));
    let private = private.filter(|_| has_oauth && BrokeredLogin::is_believed(&agent.private));
    let private = private.filter_map(|it| read_dialogs(&it)).map(Value::Object);
    [layers.trusted.dialogs.clone()].into_iter().chain(private).chain(agent.own_keys()).collect()
}

fn logins(layers: &Layers, agent: &Agent) -> Vec<Value> {
    let login = agent.profile.login.as_ref().filter(|it| it.oauth.is_some());
    let private = login
        .filter(|_| BrokeredLogin::is_believed(&agent.private))
        .map(|it| agent.private.join(&it.file));
    let others = private
        .into_iter()
        .chain([AgentRecord::OwnLogin.beside(&agent.private)])
        .chain(agent.host_login.clone());
    [layers.trusted.login.clone()]
        .into_iter()
        .chain(others.filter_map(|it| BrokeredLogin::read(&it)))
        .collect()
}

impl Search<'_> {
    /// The error says why they cannot stay outside.
    fn credentials(&self, agent: &Agent) -> Result<Credentials, String> {
        let (profile, setup) = (agent.profile, &self.layers.trusted);
        let (mut login, mut secrets) = (self.login(agent), Vec::<Brokered>::new());
        let mut admitted = Vec::new();
        let has_access = login.iter().any(|it| {
            self.logins
                .iter()
                .any(|file| file.pointer(&it.layout.access).is_some_and(|it| it != ""))
        });
        for key in profile.keys.iter().filter(|it| !self.layers.meets(&it.unless, self.scope.host))
        {
            let tables =
                key.each.as_ref().map_or(vec![&setup.settings], |it| select(&setup.settings, it));
            for (table, source) in
                tables.into_iter().flat_map(|table| key.from.iter().map(move |it| (table, it)))
            {
                let is_oauth = source == "oauth";
                let values = if is_oauth {
                    vec![None]
                } else {
                    self.values(source, table).into_iter().map(Some).collect()
                };
                for value in values {
                    if let Some(word) = value.as_ref().filter(|it| it.expose().len() < SHORTEST_KEY)
                    {
                        admitted.push(word.clone());
                        continue;
                    }
                    let uses = match self.uses(key, table) {
                        Err(_) if is_oauth && !has_access => continue,
                        uses => uses?,
                    };
                    let stand_in = match (&value, &login) {
                        _ if uses.is_empty() => continue,
                        (Some(value), _) => value.lasting_stand_in(
                            &self.scope.host.folder,
                            &format!(
                                "{source} {}",
                                secrets.iter().filter(|it| it.name == name_of(source)).count()
                            ),
                        ),
                        (None, Some(login)) => login.access.clone(),
                        (None, None) => continue,
                    };
                    match secrets.iter_mut().find(|it| it.value == value) {
                        Some(same) => same.uses.extend(uses),
                        None => secrets.push(Brokered {
                            name: name_of(source),
                            value,
                            user: None,
                            stand_in,
                            uses,
                            is_agents: true,
                            origin: Origin::Profile(profile.title.clone()),
                        }),
                    }
                }
            }
        }
        login.iter_mut().for_each(|it| {
            it.is_signed_in =
                has_access || !admitted.is_empty() || secrets.iter().any(|it| it.value.is_some())
        });
        Ok(Credentials { secrets, login, admitted, ..Credentials::default() })
    }

    fn login(&self, agent: &Agent) -> Option<BrokeredLogin> {
        let (host, layout) = (self.scope.host, agent.profile.login.as_ref()?.oauth.as_ref()?);
        let start = match layout.id {
            Some(_) => token::jwt(&format!(r#"{{"exp":{}}}"#, token::NEVER), ""),
            None => layout.prefix.clone(),
        };
        let folder = host.resolve(&agent.profile.folder.on(host)).real;
        let locks = layout.locks.iter().filter(|_| !agent.adopts_login);
        // A Mac's sandboxes share the one that was made inside.
        let common = agent.host_login.clone().filter(|_| agent.adopts_login);
        Some(BrokeredLogin {
            layout,
            users: agent.host_login.clone(),
            own: common.unwrap_or_else(|| AgentRecord::OwnLogin.beside(&agent.private)),
            marker: AgentRecord::StandIns.beside(&agent.private),
            locks: locks
                .map(|it| it.replace("{folder}", &folder.to_string_lossy()).into())
                .collect(),
            is_for_sign_in: self.layers.meets(&layout.signs_in, host),
            is_signed_in: false,
            access: token::lasting(&start, &host.folder, "access"),
            refresh: token::lasting("", &host.folder, "refresh"),
        })
    }

    /// The launching environment, the settings and the agent's own file may each set it.
    fn variable(&self, name: &str) -> Vec<&str> {
        let launching = self.scope.host.variable(name).and_then(|it| it.to_str());
        let others = [launching, self.layers.trusted.variable(name)].into_iter().flatten();
        others.chain(self.dot_env.values(name)).collect()
    }

    fn values<'a>(&'a self, source: &str, table: &'a Value) -> Vec<Token> {
        let setup = &self.layers.trusted;
        let at = |file: &'a Value, pointer: &str| setup.strings(file, &[pointer.to_owned()]);
        let values: Vec<_> = match (source.strip_prefix('$'), source.split_once(':')) {
            (Some(name), _) => self.variable(name),
            (_, Some(("login", pointer))) => {
                self.logins.iter().flat_map(|it| at(it, pointer)).collect()
            }
            (_, Some(("dialogs", pointer))) => {
                self.dialogs.iter().flat_map(|it| at(it, pointer)).collect()
            }
            (_, Some((_, pointer))) => {
                at(table, pointer).into_iter().flat_map(|it| self.variable(it)).collect()
            }
            _ => at(table, source)
                .into_iter()
                .flat_map(|it| variable_in(it).map_or(vec![it], |it| self.variable(it)))
                .collect(),
        };
        let is_token =
            |it: &&str| !it.is_empty() && !it.starts_with('{') && !is_lasting_stand_in(it);
        values.into_iter().map(str::trim).filter(is_token).map(Token::new).collect()
    }

    fn uses(&self, key: &Key, table: &Value) -> Result<Vec<Use>, String> {
        let (setup, mut uses) = (&self.layers.trusted, Vec::new());
        let texts = key.urls.iter().flat_map(|it| match it.starts_with('/') {
            true => setup
                .strings(table, std::slice::from_ref(it))
                .into_iter()
                .filter_map(|url| variable_in(url).map_or(Some(url), |it| setup.variable(it)))
                .map(Into::into)
                .collect(),
            false => Vec::from_iter(setup.expand(it)),
        });
        for url in texts.filter_map(|it| Url::parse(&it).ok()) {
            let Some((host, port)) = Destination::of_url(url.as_str()) else { continue };
            if host.is_this_machine() && self.scope.policy.is_for_mac() {
                return Err("a Mac's loopback is not reached through the proxy".into());
            }
            if url.scheme() != "https" && !host.is_localhost() {
                return Err(format!("{host} is reached over plain HTTP"));
            }
            let base = glob::Pattern::escape(url.path().trim_end_matches('/'));
            let paths = key.paths.iter().map(|it| glob::Pattern::new(&format!("{base}{it}")));
            let paths = paths
                .collect::<Result<_, _>>()
                .map_err(|it| format!("its profile has a bad path: {it}"))?;
            uses.push(Use { host, port, scope: Requests::Paths(paths) });
        }
        Ok(uses)
    }
}

fn name_of(source: &str) -> String {
    match source {
        "oauth" => "the agent's login".into(),
        _ if source.starts_with('$') => source.into(),
        _ => format!("the agent's {}", source.rsplit('/').next().unwrap_or(source)),
    }
}
