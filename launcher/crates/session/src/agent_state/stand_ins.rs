//! The login file of an agent whose tokens stay outside, and changing to and from a real one.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use blackwall_confine::tree::Tree;
use blackwall_paths::files::save;
use blackwall_plan::Agent;
use blackwall_plan::credentials::login::{CLOSED, OPEN};
use blackwall_plan::credentials::token::is_lasting_stand_in;
use blackwall_plan::credentials::{BrokeredLogin, Credentials};
use blackwall_policy::agent::settings::{overlay, strings_in};
use blackwall_store::AgentRecord;
use serde_json::{Map, Value};

use super::login::{self, Moment};
use super::{if_present, own_keys, save_in, text_of};

/// Leaves only stand-ins in the private file. A real login that exists only there is moved outside.
pub fn put_in(
    agent: &Agent,
    login: &BrokeredLogin,
    credentials: &Credentials,
    folder: &Tree,
) -> Result<()> {
    let Some(name) = agent.profile.login.as_ref().map(|it| &it.file) else { return Ok(()) };
    let turn = File::open(agent.private.parent().unwrap_or(&agent.private))?;
    turn.lock()?;
    folder.remove_unless_file(name)?;
    let (shared, path) = (AgentRecord::Login.beside(&agent.private), agent.private.join(name));
    let made_inside =
        shared.try_exists()?.then(|| settle_copy(agent, login, name, folder)).transpose()?;
    let before = BrokeredLogin::read(&path);
    let (shown, rest) = split(before.clone(), &login.layout.shown);
    let users = split(login.users.as_deref().and_then(BrokeredLogin::read), &login.layout.shown).0;
    update_own_login(agent, login, credentials, &shown, &users, &path)?;

    let parked = AgentRecord::OtherLogins.beside(&agent.private);
    let mut others = BrokeredLogin::read(&parked).unwrap_or(Map::new().into());
    overlay(&mut others, made_inside.unwrap_or(rest).into());
    let mut after = split(Some(others), &login.layout.shown).1;
    let account = credentials.conceal(&text_of(&concealed_account(login, shown, users)));
    after.extend(serde_json::from_slice::<Map<_, _>>(&account)?);
    // A release that knows no stand-ins finds no record then, and so never takes one for a refreshed token.
    if_present(fs::remove_file(shared))?;
    if after.is_empty() {
        folder.remove(name)?;
    } else if before.as_ref().and_then(Value::as_object) != Some(&after) {
        save_in(folder, name, &text_of(&after.into()))?;
    }
    if_present(fs::remove_file(parked))?;
    let state = if login.is_for_sign_in || !login.is_signed_in { OPEN } else { CLOSED };
    if if_present(fs::read(&login.marker))?.as_deref() != Some(state) {
        save(&login.marker, state, 0o600)?;
    }
    Ok(turn.unlock()?)
}

/// Ends the sharing of a real login that an earlier launch copied in. Returns the other logins, such as
/// those to MCP servers, that were added to the copy.
fn settle_copy(
    agent: &Agent,
    login: &BrokeredLogin,
    name: &Path,
    folder: &Tree,
) -> Result<Map<String, Value>> {
    let others = split(BrokeredLogin::read(&agent.private.join(name)), &login.layout.shown).1;
    let users = login.users.as_deref().and_then(BrokeredLogin::read);
    let made_inside = users.map(|users| without(others, &users)).unwrap_or_default();
    // It may have been refreshed inside, or the user may have signed out since.
    match agent.host_login {
        Some(_) => login::share(agent, &Credentials::default(), Moment::AfterStart)?,
        None => folder.remove(name)?,
    }
    Ok(made_inside)
}

/// Saves outside what the agent has signed in with, or forgets it if the agent has signed out. `shown` is
/// the account in the private file, which is at `path`.
fn update_own_login(
    agent: &Agent,
    login: &BrokeredLogin,
    credentials: &Credentials,
    shown: &Value,
    users: &Value,
    path: &Path,
) -> Result<()> {
    let (own_tokens, users_tokens) =
        (real_tokens(shown, login, credentials), real_tokens(users, login, credentials));
    let is_believed = BrokeredLogin::is_believed(&agent.private);
    own_keys::forget_if_signed_out(agent)?;
    if is_believed {
        own_keys::keep(agent)?;
    }
    if is_believed && own_tokens.iter().any(|it| !users_tokens.contains(it)) {
        blackwall_store::store(&login.own, &text_of(shown))?;
    } else if !path.exists() && login.marker.exists() && !agent.adopts_login {
        if_present(fs::remove_file(&login.own))?;
    }
    Ok(())
}

/// The account that counts now, with stand-ins for its tokens.
fn concealed_account(login: &BrokeredLogin, shown: Value, users: Value) -> Value {
    let mut account = match BrokeredLogin::read(&login.own) {
        // The agent knows more of its account than the broker was told.
        Some(own)
            if shown.pointer(&login.layout.access).is_some_and(|it| *it == *login.access)
                && own.pointer(&login.layout.access).is_some() =>
        {
            shown
        }
        Some(own) => split(Some(own), &login.layout.shown).0,
        None => users,
    };
    login.conceal(&mut account);
    account
}

/// For a launch whose login is inside, after one whose login was not.
pub fn take_out(agent: &Agent, folder: &Tree) -> Result<()> {
    let (marker, own) = (
        AgentRecord::StandIns.beside(&agent.private),
        AgentRecord::OwnLogin.beside(&agent.private),
    );
    let Some(login) = agent.profile.login.as_ref().filter(|_| marker.exists()) else {
        return Ok(());
    };
    own_keys::give_back(agent)?;
    let private = BrokeredLogin::read(&agent.private.join(&login.file)).unwrap_or_default();
    let rest = split(Some(private.clone()), login.oauth.as_ref().map_or(&[], |it| &it.shown)).1;
    if !rest.is_empty() {
        let parked = AgentRecord::OtherLogins.beside(&agent.private);
        blackwall_store::store(&parked, &text_of(&rest.into()))?;
    }
    // The user's own login would be copied over it, so it then stays where it is.
    let moved = BrokeredLogin::read(&own)
        .filter(|_| !agent.host_login.as_deref().is_some_and(Path::exists));
    if let Some(real) = moved {
        let mut merged = private;
        overlay(&mut merged, real);
        save_in(folder, &login.file, &text_of(&merged))?;
        fs::remove_file(own)?;
    } else if strings_in(&private).into_iter().any(is_lasting_stand_in) {
        folder.remove(&login.file)?;
    }
    Ok(fs::remove_file(marker)?)
}

/// The part of a login file that is about the agent's own account, and the rest.
fn split(file: Option<Value>, shown: &[String]) -> (Value, Map<String, Value>) {
    let fields = file.and_then(|it| it.as_object().cloned()).unwrap_or_default();
    let (shown, rest): (Map<_, _>, _) = fields.into_iter().partition(|it| shown.contains(&it.0));
    (shown.into(), rest)
}

/// The entries of each table, such as the logins to MCP servers, that the user's file does not have.
fn without(mut tables: Map<String, Value>, users: &Value) -> Map<String, Value> {
    tables.retain(|name, table| match (table, users.get(name)) {
        (Value::Object(table), Some(users)) => {
            table.retain(|key, _| users.get(key).is_none());
            !table.is_empty()
        }
        (_, users) => users.is_none(),
    });
    tables
}

fn real_tokens<'a>(
    file: &'a Value,
    login: &BrokeredLogin,
    credentials: &Credentials,
) -> Vec<&'a str> {
    let is_key = |text: &&str| credentials.conceal(text.as_bytes()) != text.as_bytes();
    let tokens = [&login.layout.access, &login.layout.refresh]
        .into_iter()
        .filter_map(|it| file.pointer(it)?.as_str());
    tokens
        .chain(strings_in(file).into_iter().filter(is_key))
        .filter(|it| !it.is_empty() && !is_lasting_stand_in(it))
        .collect()
}
