//! The command line, as a user meets it.

mod agent_state;
mod audit;
mod audit_live;
mod audit_reports;
mod audit_trust;
mod bad_input;
mod config;
mod everyday;
mod git;
mod import;
mod launch;
mod presets;
mod proxy;
mod seals;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod why;
