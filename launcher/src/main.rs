//! Blackwall confines a command to one project, and audits the result.
//!
//! Flags become a policy, the policy a plan, and the back end reads only that.

mod cli;
mod commands;
mod peer;
mod rules;

use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    blackwall_sys::process::use_built_in_name_services();
    let as_helper = blackwall_scenarios::act_as_helper().or_else(blackwall_confine::act_as_helper);
    as_helper.or_else(blackwall_proxy::signer::gpg_helper::act).unwrap_or_else(|| {
        blackwall_paths::files::users_umask();
        // A command that needs the host says by itself why there is none.
        blackwall_paths::Host::current().iter().for_each(blackwall_plan::load_profiles);
        let status = match cli::parse(std::env::args_os().collect()) {
            Ok(request) => commands::perform(request),
            Err(status) => status,
        };
        ExitCode::from(status)
    })
}
