//! The Mac's back end. On Linux, its `sandbox-exec` is a stand-in that enforces the profile as far as it can.

mod catalogue;
mod everyday;
mod launch;
#[path = "../support/mod.rs"]
mod support;
mod walls;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use support::Scratch;

fn main() {
    support::mac::act_as_stand_in();
    let everywhere = tests![
        launch::the_profile_is_printed_on_any_system,
        launch::the_command_has_a_home_a_temporary_folder_and_an_environment_of_its_own,
        launch::nothing_is_left_when_the_launcher_ends_or_is_killed,
        launch::the_proxy_serves_only_who_has_this_launchs_secret,
        launch::one_sign_in_serves_every_project_and_is_no_file_of_the_users,
        launch::what_a_mac_cannot_do_is_refused_by_name,
        walls::absent_names_are_sealed_with_no_placeholder,
        walls::a_server_has_its_published_port_and_no_other,
        everyday::a_run_can_be_undone,
        everyday::mktemp_and_pools_of_processes_work,
        everyday::ps_and_pgrep_know_the_sandboxs_own_processes,
        everyday::git_takes_a_macs_repository_for_harmless_and_keeps_to_a_subfolder,
        everyday::the_chosen_xcode_is_readable_under_any_name,
        everyday::pip_and_go_are_told_to_pass_the_trust_service_by,
    ];
    let with_stand_ins = tests![
        launch::nothing_runs_unless_the_profile_is_in_force,
        launch::a_bundle_holds_what_a_first_run_shows_and_no_secret,
        launch::a_bundle_does_not_quote_settings_that_do_not_load,
        walls::homebrews_data_is_closed_and_its_certificates_are_not,
        walls::a_failed_run_and_why_tell_what_the_log_has,
        catalogue::its_scenarios_hold,
        catalogue::a_profile_that_lacks_a_defence_fails_its_scenario,
    ];
    let with_stand_ins = if cfg!(target_os = "linux") { &with_stand_ins[..] } else { &[] };
    support::runner::run(&[&everywhere, with_stand_ins].concat());
}

fn blackwall(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.command(scratch.blackwall_for_mac());
    command.args(arguments);
    command
}

fn confined(scratch: &Scratch, flags: &[&str], script: &str) -> Command {
    blackwall(scratch, &[flags, &["-q", "run", "--", "sh", "-ec", script]].concat())
}

/// Starts a script that prints a line, and then waits for its input to close.
fn first_line(scratch: &Scratch, flags: &[&str], script: &str) -> (Child, String) {
    let mut command = confined(scratch, flags, &format!("{script}; cat"));
    let (mut child, mut line) =
        (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(), String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (child, line.trim().to_owned())
}
