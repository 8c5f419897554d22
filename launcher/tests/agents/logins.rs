//! The real agents signing in and refreshing a login, against a stand-in whose refresh tokens each work once.

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LockResult, Mutex, MutexGuard};

use assert_cmd::prelude::*;
use serde_json::{Value, json};

use crate::model::{Heard, Model, Step, send_json};
use crate::support::mac::is_on_a_mac;
use crate::support::network::read_request;
use crate::support::servers::{self, Server};
use crate::support::{Scratch, eventually};
use crate::{agent, furnished, unconfined};

const SERVICES: [&str; 2] = ["platform.claude.com", "auth.openai.com"];
/// The tests of one agent share its service's address.
static TURNS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];

const MODELS: [&str; 2] = ["claude.model.example", "codex.model.example"];

pub fn prepare() {
    servers::prepare(&[SERVICES, MODELS].concat(), "");
}

struct Service {
    _tls: Server,
    /// The number of the one refresh token that works. The code `the-code` earns the first.
    turn: Arc<AtomicU32>,
    _alone: LockResult<MutexGuard<'static, ()>>,
}

impl Service {
    fn start(scratch: &Scratch, index: usize) -> Self {
        let _alone = TURNS[index].lock();
        let (listener, turn) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU32::new(0)));
        let _tls = Server::tls(
            scratch,
            index as u8 + 1,
            SERVICES[index],
            &listener.local_addr().unwrap().to_string(),
        );
        let current = turn.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().take(100).flatten() {
                let Some((_, _, body)) = read_request(&stream) else { continue };
                let (body, next) =
                    (String::from_utf8_lossy(&body), current.load(Ordering::SeqCst) + 1);
                if body.contains(&format!("refresh-{}", next - 1))
                    || next == 1 && body.contains("the-code")
                {
                    current.store(next, Ordering::SeqCst);
                    send_json(
                        &stream,
                        &json!({"id_token": "e30.e30.e30", "access_token": format!("access-{next}"), "refresh_token": format!("refresh-{next}"), "expires_in": 28800, "scope": "user:inference user:profile"}),
                    );
                }
            }
        });
        Self { _tls, turn, _alone }
    }
}

/// Starts a sign-in inside, and returns it with the `state` of the URL that it prints.
fn begin_sign_in(scratch: &Scratch, words: &[&str]) -> (Child, String) {
    let (authority, printed) = (scratch.home.join("ca.pem"), scratch.write("printed", ""));
    let file = || File::options().append(true).open(&printed).unwrap();
    let mut command = agent(scratch);
    command.args(words).env("NODE_EXTRA_CA_CERTS", &authority).env("SSL_CERT_FILE", &authority);
    let child = command.stdin(Stdio::piped()).stdout(file()).stderr(file()).spawn().unwrap();
    eventually("a URL was printed", || scratch.read("printed").contains("authorize?"));
    let text = scratch.read("printed");
    let state = text
        .split_once("state=")
        .map_or("none", |(_, rest)| rest)
        .split(|it: char| it == '&' || it.is_whitespace() || it.is_control())
        .next();
    (child, state.unwrap().to_owned())
}

pub fn claude_signs_in() {
    let scratch = furnished();
    let _service = Service::start(&scratch, 0);
    let (mut child, state) = begin_sign_in(&scratch, &["claude", "auth", "login"]);
    writeln!(child.stdin.as_ref().unwrap(), "the-code#{state}").unwrap();
    assert!(child.wait().unwrap().success(), "{}", scratch.read("printed"));
    is_kept_outside(&scratch, "claude", "~/.claude/.credentials.json");
}

/// A login that was made inside shows there only with `--login inside`, and lasts through each change.
fn is_kept_outside(scratch: &Scratch, name: &str, file: &str) {
    for (mode, test) in [("outside", "!"), ("inside", ""), ("outside", "!"), ("inside", "")] {
        let script = format!("test -s {file} && {test} grep -Rqs -e access-1 -e refresh-1 ~");
        scratch.confined(&["--as", name, "--login", mode], &script).assert().success();
    }
}

pub fn codex_signs_in() {
    let scratch = furnished();
    let _service = Service::start(&scratch, 1);
    let (mut child, state) = begin_sign_in(&scratch, &["codex", "login"]);
    scratch
        .on_host(&format!(
            "curl -fsSL 'http://localhost:1455/auth/callback?code=the-code&state={state}'"
        ))
        .success();
    assert!(child.wait().unwrap().success(), "{}", scratch.read("printed"));
    is_kept_outside(&scratch, "codex", "~/.codex/auth.json");
}

/// Lets the login expire again and again. It is refreshed for two sandboxes at once, by the agent outside,
/// by the agent inside, and for a sandbox again. At last a sandbox signs out.
fn take_turns(
    scratch: &Scratch,
    service: &Service,
    model: &Model,
    file: &str,
    expire: fn(&mut Value),
    start: impl Fn(&mut Command),
    sign_out: &[&str],
) {
    let authority = scratch.home.join("ca.pem");
    let trusting = [("NODE_EXTRA_CA_CERTS", &authority), ("SSL_CERT_FILE", &authority)];
    let (mut elsewhere, mut holding) = (agent(scratch), agent(scratch));
    elsewhere.current_dir(scratch.write("second/file", "").parent().unwrap());
    scratch.on_host("git init -q ~/second").success();
    holding.args(["--login", "inside"]);
    let turns = [
        vec![agent(scratch), elsewhere],
        vec![unconfined(scratch)],
        vec![holding],
        vec![agent(scratch)],
    ];
    for (turn, commands) in (1..).zip(turns) {
        let mut login = serde_json::from_str(&scratch.read(file)).unwrap();
        expire(&mut login);
        scratch.write(file, login.to_string());
        std::thread::scope(|scope| {
            for mut command in commands {
                start(command.envs(trusting));
                scope.spawn(move || command.assert().success().stdout("finished\n"));
            }
        });
        assert_eq!(service.turn.load(Ordering::SeqCst), turn);
        let Heard { head, results, .. } = model.heard();
        assert!(head.contains(&format!("access-{turn}")), "{head}");
        assert_eq!(
            results[0].contains(&format!("refresh-{turn}")),
            [2, 3].contains(&turn),
            "{results:?}"
        );
        assert!(scratch.read(file).contains(&format!("refresh-{turn}")));
    }
    agent(scratch).envs(trusting).args(sign_out).assert().success();
    assert_eq!(service.turn.load(Ordering::SeqCst), 4, "the token was used or revoked");
    assert!(scratch.read(file).contains("refresh-4"));
}

/// It has the agent look for its refresh token.
fn searching(file: &str) -> Model {
    Model::start(vec![Step::Shell(format!("grep -o 'refresh-[0-9]' ~/{file}"))])
}

/// The model's URL, and any server in front of it. A Mac lends no token to loopback.
fn serve(scratch: &Scratch, model: &Model, index: usize) -> (String, Option<Server>) {
    let plain = format!("127.0.0.1:{}", model.port);
    if !is_on_a_mac() {
        return (format!("http://{plain}"), None);
    }
    let server = Server::tls(scratch, (SERVICES.len() + index + 1) as u8, MODELS[index], &plain);
    (format!("https://{}", MODELS[index]), Some(server))
}

pub fn claude() {
    let (scratch, file) = (furnished(), ".claude/.credentials.json");
    let model = searching(file);
    let service = Service::start(&scratch, 0);
    let (url, _server) = serve(&scratch, &model, 0);
    let login = json!({"accessToken": "access-0", "refreshToken": "refresh-0", "scopes": ["user:inference"], "subscriptionType": "max"});
    scratch.write(file, json!({"claudeAiOauth": login}).to_string());
    let expire = |login: &mut Value| login["claudeAiOauth"]["expiresAt"] = 1000.into();
    take_turns(
        &scratch,
        &service,
        &model,
        file,
        expire,
        |command| {
            command
                .args(["claude", "-p", "go", "--allowedTools", "Bash"])
                .env("ANTHROPIC_BASE_URL", &url);
        },
        &["claude", "auth", "logout"],
    );
}

pub fn codex() {
    let (scratch, file) = (furnished(), ".codex/auth.json");
    let model = searching(file);
    let service = Service::start(&scratch, 1);
    let tokens = json!({"id_token": "e30.e30.e30", "access_token": "access-0", "refresh_token": "refresh-0", "account_id": "a"});
    scratch.write(file, json!({"tokens": tokens}).to_string());
    let (url, _server) = serve(&scratch, &model, 1);
    scratch.write(".codex/config.toml", format!(
        "model = 'scripted'\nmodel_provider = 's'\nchatgpt_base_url = '{url}'\nanalytics.enabled = false\n\
         model_providers.s = {{ name = 's', base_url = '{url}/v1', wire_api = 'responses', requires_openai_auth = true }}"
    ));
    let expire = |login: &mut Value| login["last_refresh"] = "2020-01-01T00:00:00Z".into();
    take_turns(
        &scratch,
        &service,
        &model,
        file,
        expire,
        |command| {
            command.args(["codex", "exec", "--dangerously-bypass-approvals-and-sandbox", "go"]);
        },
        &["codex", "logout"],
    );
}
