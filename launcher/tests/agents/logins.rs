//! The real agents refreshing a login, against a stand-in whose refresh tokens each work once.

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use assert_cmd::prelude::*;
use serde_json::{Value, json};

use crate::model::{Model, send_json};
use crate::support::network::read_request;
use crate::support::{Scratch, eventually};
use crate::{agent, furnished, unconfined};

/// These look public, and lead back into the sealed network.
const SERVICES: [(Ipv4Addr, &str); 2] = [
    (Ipv4Addr::new(192, 0, 3, 1), "platform.claude.com"),
    (Ipv4Addr::new(192, 0, 3, 2), "auth.openai.com"),
];

pub fn prepare() {
    blackwall_sys::netlink::add_local_route([192, 0, 3, 0].into(), 24).unwrap();
    std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").unwrap();
    let hosts = tempfile::NamedTempFile::new().unwrap();
    let lines = SERVICES.map(|(address, name)| format!("{address} {name}\n")).concat();
    std::fs::write(&hosts, format!("127.0.0.1 localhost\n{lines}")).unwrap();
    blackwall_sys::mount::stop_propagation().unwrap();
    rustix::mount::mount_bind(hosts.path(), "/etc/hosts").unwrap();
}

struct Service {
    tls: Child,
    /// The number of the one refresh token that works.
    turn: Arc<AtomicU32>,
}

impl Service {
    fn start(scratch: &Scratch, (address, name): (Ipv4Addr, &str)) -> Self {
        let (listener, turn) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU32::new(0)));
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        scratch.on_host(&format!(
            "cd && {new} -subj /CN=authority -keyout ca.key -out ca.pem && {new} -CA ca.pem -CAkey ca.key -subj /CN={name} \
             -addext subjectAltName=DNS:{name} -addext basicConstraints=CA:FALSE -keyout tls.key -out tls.pem"
        )).success();
        let mut tls = scratch.command("socat");
        tls.current_dir(&scratch.home).arg(format!(
            "OPENSSL-LISTEN:443,bind={address},fork,reuseaddr,cert=tls.pem,key=tls.key,verify=0"
        ));
        let tls = tls
            .arg(format!("TCP:{}", listener.local_addr().unwrap()))
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        eventually("the service listened", || std::net::TcpStream::connect((address, 443)).is_ok());
        let current = turn.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().take(100).flatten() {
                let Some((_, _, body)) = read_request(&stream) else { continue };
                let next = current.load(Ordering::SeqCst) + 1;
                if String::from_utf8_lossy(&body).contains(&format!("refresh-{}", next - 1)) {
                    current.store(next, Ordering::SeqCst);
                    send_json(
                        &stream,
                        &json!({"access_token": format!("access-{next}"), "refresh_token": format!("refresh-{next}"), "expires_in": 28800, "scope": "user:inference"}),
                    );
                }
            }
        });
        Self { tls, turn }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = (self.tls.kill(), self.tls.wait());
    }
}

/// Lets the login expire three times, and has it refreshed inside, outside, and inside again.
fn take_turns(
    scratch: &Scratch,
    service: &Service,
    model: &Model,
    file: &str,
    expire: fn(&mut Value),
    start: impl Fn(&mut Command),
) {
    for (turn, mut command) in (1..).zip([agent(scratch), unconfined(scratch), agent(scratch)]) {
        let mut login = serde_json::from_str(&scratch.read(file)).unwrap();
        expire(&mut login);
        scratch.write(file, login.to_string());
        start(&mut command);
        let authority = scratch.home.join("ca.pem");
        command
            .env("NODE_EXTRA_CA_CERTS", &authority)
            .env("SSL_CERT_FILE", &authority)
            .assert()
            .success();
        assert_eq!(service.turn.load(Ordering::SeqCst), turn);
        assert!(model.heard().head.contains(&format!("access-{turn}")), "{}", model.heard().head);
        assert!(scratch.read(file).contains(&format!("refresh-{turn}")));
    }
}

pub fn claude() {
    let (scratch, model, file) =
        (furnished(), Model::start(Vec::new()), ".claude/.credentials.json");
    let service = Service::start(&scratch, SERVICES[0]);
    let login = json!({"accessToken": "access-0", "refreshToken": "refresh-0", "scopes": ["user:inference"], "subscriptionType": "max"});
    scratch.write(file, json!({"claudeAiOauth": login}).to_string());
    let expire = |login: &mut Value| login["claudeAiOauth"]["expiresAt"] = 1000.into();
    take_turns(&scratch, &service, &model, file, expire, |command| {
        command
            .args(["claude", "-p", "go"])
            .env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", model.port));
    });
}

pub fn codex() {
    let (scratch, model, file) = (furnished(), Model::start(Vec::new()), ".codex/auth.json");
    let service = Service::start(&scratch, SERVICES[1]);
    let tokens = json!({"id_token": "e30.e30.e30", "access_token": "access-0", "refresh_token": "refresh-0", "account_id": "a"});
    scratch.write(file, json!({"tokens": tokens}).to_string());
    let url = format!("http://127.0.0.1:{}", model.port);
    scratch.write(".codex/config.toml", format!(
        "model = 'scripted'\nmodel_provider = 's'\nchatgpt_base_url = '{url}'\nanalytics.enabled = false\n\
         model_providers.s = {{ name = 's', base_url = '{url}/v1', wire_api = 'responses', requires_openai_auth = true }}"
    ));
    let expire = |login: &mut Value| login["last_refresh"] = "2020-01-01T00:00:00Z".into();
    take_turns(&scratch, &service, &model, file, expire, |command| {
        command.args(["codex", "exec", "go"]);
    });
}
