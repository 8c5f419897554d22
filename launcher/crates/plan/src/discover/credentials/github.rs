//! `--github`: the user's token, for one repository.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use blackwall_policy::{GitHub, HostPattern, Origin, Rule};

use super::{checked, credential_helper};
use crate::credentials::{Brokered, Requests, Token, Use};
use crate::discover::{Scope, find_program};
use crate::facts::Findings;

const HOST: &str = "github.com";
const VARIABLES: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const WEB: &str = "https://github.com/";

pub fn lend(scope: &Scope, found: &mut Findings) -> Result<()> {
    let (rules, policy) = (&scope.policy.github, scope.policy);
    let Some(first) = rules.first() else { return Ok(()) };
    ensure!(
        !policy.secrets.iter().any(|it| it.value.name == VARIABLES[0]),
        "--github ({}) sets GH_TOKEN itself; drop it, or the --secret of that name",
        first.origin
    );
    let Some(token) = users_token(scope, found) else {
        let missing = format!(
            "there is no token for GitHub ({}); run `gh auth login`, or set GH_TOKEN",
            first.origin
        );
        ensure!(!rules.iter().any(|it| matches!(it.origin, Origin::Flag(_))), missing);
        found.warnings.push(missing);
        return Ok(());
    };
    let value = checked(Some(&token)).context("cannot use your GitHub token")?;
    let (stand_in, mut uses) = (value.random_stand_in()?, Vec::new());
    found.set_variable(VARIABLES[0], &stand_in, first.origin.clone());
    found.git_settings.extend(credential_helper(WEB, &stand_in));
    for host in GitHub::hosts().iter().filter_map(HostPattern::destination).cloned() {
        let scopes = rules.iter().map(|it| Requests::Repository(it.value.clone()));
        uses.extend(scopes.map(|scope| Use { host: host.clone(), port: 443, scope }));
        // Where this rule alone allows the host, the broker lets nothing else through to it.
        if !policy.hosts.iter().chain(&found.hosts).any(|it| it.value.matches(&host, 443)) {
            found.hosts.push(Rule {
                value: HostPattern::exactly(host, 443),
                origin: first.origin.clone(),
            });
        }
    }
    // The longest prefix counts, so these outrank a rule of the user's that leads to SSH.
    for name in rules.iter().map(|it| &*it.value.repository).chain([""]) {
        for start in ["git@github.com:", "ssh://git@github.com/", WEB] {
            let rewrite = |key| (format!("url.{WEB}{name}.{key}"), format!("{start}{name}"));
            found.git_settings.extend(["insteadOf", "pushInsteadOf"].map(rewrite));
        }
    }
    found.credentials.secrets.push(Brokered {
        name: "your GitHub token".into(),
        value: Some(value),
        user: Some(Token::new("x-access-token")),
        stand_in,
        uses,
        is_agents: false,
        origin: first.origin.clone(),
    });
    Ok(())
}

fn users_token(scope: &Scope, found: &mut Findings) -> Option<String> {
    let host = scope.host;
    if let Some(token) = VARIABLES.iter().find_map(|name| host.variable(name)) {
        return token.to_str().map(Into::into);
    }
    let folder = host.path_in("GH_CONFIG_DIR").unwrap_or_else(|| host.config_folder().join("gh"));
    let text = scope.users_settings(&folder.join("hosts.yml"), found)?.read_text().ok()?;
    let hosts: serde_json::Value =
        serde_norway::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    hosts[HOST]["oauth_token"].as_str().map(Into::into).or_else(|| {
        // It is in the system's keyring.
        let mut gh = Command::new(&find_program(host, "gh")?.resolved().real);
        gh.args(["auth", "token", "--hostname", HOST]).current_dir("/").stdin(Stdio::null());
        String::from_utf8(gh.output().ok().filter(|it| it.status.success())?.stdout).ok()
    })
}
