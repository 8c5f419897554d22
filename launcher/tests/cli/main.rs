//! The command line, as a user meets it. What rests on mounts or namespaces is only for Linux.

#[cfg(target_os = "linux")]
mod agent_copies;
#[cfg(target_os = "linux")]
mod agent_folder;
#[cfg(target_os = "linux")]
mod agent_setup;
#[cfg(target_os = "linux")]
mod agent_state;
mod audit;
#[cfg(target_os = "linux")]
mod audit_causes;
#[cfg(target_os = "linux")]
mod audit_explore;
#[cfg(target_os = "linux")]
mod audit_live;
#[cfg(target_os = "linux")]
mod audit_peers;
#[cfg(target_os = "linux")]
mod audit_policy;
mod audit_reports;
#[cfg(target_os = "linux")]
mod audit_trust;
#[cfg(target_os = "linux")]
mod audit_wrappers;
mod bad_input;
#[cfg(target_os = "linux")]
mod ceiling;
mod config;
#[cfg(target_os = "linux")]
mod denials;
#[cfg(target_os = "linux")]
mod denied_links;
#[cfg(target_os = "linux")]
mod drafts;
#[cfg(target_os = "linux")]
mod everyday;
#[cfg(target_os = "linux")]
mod gate;
mod git;
#[cfg(target_os = "linux")]
mod git_setup;
#[cfg(target_os = "linux")]
mod held;
#[cfg(target_os = "linux")]
mod hosts;
mod import;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod litter;
#[cfg(target_os = "linux")]
mod logins;
#[cfg(target_os = "linux")]
mod manual;
mod mistakes;
#[cfg(target_os = "linux")]
mod post_run;
#[cfg(target_os = "linux")]
mod presets;
#[cfg(target_os = "linux")]
mod private;
#[cfg(target_os = "linux")]
mod proxy;
mod random_ceilings;
mod random_policies;
#[cfg(target_os = "linux")]
mod records;
#[cfg(target_os = "linux")]
mod released_formats;
mod report;
#[cfg(target_os = "linux")]
mod running;
#[cfg(target_os = "linux")]
mod seals;
#[path = "../support/mod.rs"]
mod support;
mod trusted_core;
#[cfg(target_os = "linux")]
mod trusted_sources;
#[cfg(target_os = "linux")]
mod undo;
mod why;
