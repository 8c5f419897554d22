//! The proxy against stand-in servers, in a network with no way out.
//!
//! For the tests of load, this program is also the client inside the sandbox.

mod asking;
mod forwarding;
mod load;
mod ports;
mod reach;
mod revoking;
#[path = "../support/mod.rs"]
mod support;

use std::net::{SocketAddr, TcpListener};

use support::servers::{self, address};

const NAMES: [&str; 4] = ["echo.example", "new.example", "exempt.example", "half-dead.example"];
const DEAD_IPV6: &str = "2001:db9::1";
const PORT: u16 = 7000;

fn main() {
    if let Some(task) = std::env::var_os(load::TASK) {
        return load::act_as_client(task.to_str().unwrap());
    }
    let trials = [
        ("a_silent_stream_lives_on_and_a_silent_handshake_does_not", load::silence as fn()),
        ("every_byte_arrives_under_load_and_nothing_is_left_over", load::many),
        ("past_a_limit_comes_a_refusal_that_starves_nobody", load::limits),
        ("a_host_whose_ipv6_is_dead_is_reached", reach::dead_ipv6),
        ("a_companys_proxy_is_chained_and_its_password_stays_outside", reach::upstream),
        ("a_companys_proxy_that_cannot_be_used_stops_the_launch", reach::unusable_upstream),
        ("a_port_in_use_cannot_be_published", reach::publishing),
        ("a_socket_that_leads_out_is_warned_of_and_fails_the_audit", reach::sockets),
        ("a_port_can_be_published_as_another_and_in_a_range", ports::mapped),
        ("a_saved_port_that_is_busy_is_a_warning", ports::saved_and_busy),
        ("ports_open_and_close_in_a_running_sandbox", ports::allowed_meanwhile),
        ("a_missing_port_is_hinted_at", ports::hints),
        ("a_port_that_is_taken_back_is_free_for_the_host", ports::freed),
        ("a_launch_ends_though_its_port_is_being_called", ports::called_at_the_end),
        ("a_socket_outlives_its_servers_restart", ports::restarted_server),
        ("a_whole_https_url_is_fetched_and_its_server_checked", forwarding::whole_https_url),
        ("no_proxy_knows_ports", forwarding::exemptions),
        ("a_vpns_made_up_addresses_are_named_as_the_cause", forwarding::vpn),
        ("abandoned_tunnels_make_room", load::abandoned),
        ("watch_asks_once_about_a_name_and_its_private_address", asking::internal_host),
        ("allow_takes_effect_in_a_running_sandbox", asking::allow),
        ("watch_is_asked_once_for_each_new_host", asking::watch),
        ("watch_shows_its_question_before_it_has_an_answer", asking::question_comes_first),
        ("the_log_holds_decisions_and_no_secret", asking::log),
        ("a_flood_is_counted_and_erases_nothing", asking::flood),
        ("a_log_that_cannot_be_written_is_reported", asking::unwritable_log),
        ("a_revoked_host_is_refused_and_a_flag_still_counts", revoking::new_connections),
        ("a_revocation_counts_before_the_first_connection", revoking::before_the_first_connection),
        ("a_revocation_takes_back_an_always", revoking::answered_always),
        ("a_revocation_ends_every_kind_of_open_connection", revoking::open_connections),
        ("a_revocation_leaves_other_connections_open", revoking::other_connections_go_on),
        ("a_revocation_ends_public_mode", revoking::public_mode),
    ];
    support::network::run_sealed("PATH", prepare, &trials);
}

/// Every name has a server that sends back what it gets, and ends when its client has.
fn prepare() {
    servers::prepare(
        &NAMES,
        &format!("{DEAD_IPV6} half-dead.example\n198.18.0.9 vpn.example\n10.9.0.1 wiki.example\n"),
    );
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )
    .unwrap();
    for number in 1..=NAMES.len() as u8 {
        let listener = TcpListener::bind(SocketAddr::from((address(number), PORT))).unwrap();
        rustix::net::listen(&listener, 4096).unwrap();
        std::thread::spawn(move || {
            for stream in listener.incoming().take(200_000).flatten() {
                std::thread::Builder::new()
                    .stack_size(128 << 10)
                    .spawn(move || std::io::copy(&mut &stream, &mut &stream))
                    .unwrap();
            }
        });
    }
}

/// A bash command that succeeds if the echo comes back from `host`, by CONNECT.
fn through_proxy(host: &str) -> String {
    format!(
        "bash -c 'exec 3<>/dev/tcp/127.0.0.1/61080; printf \"CONNECT {host}:{PORT} HTTP/1.1\\r\\nConnection: close\\r\\n\\r\\nping\\n\" >&3; grep -m1 \"ping\\|Blackwall\" <&3 | tee -a /dev/stderr | grep -q ^ping'"
    )
}

/// The same with no regard for the proxy. It needs `--deny /etc/hosts`, for the resolver to be asked.
fn directly(host: &str) -> String {
    format!("bash -c 'exec 3<>/dev/tcp/{host}/{PORT} && echo ping >&3 && grep -qm1 ping <&3'")
}
