//! The command line, as a user meets it.

mod agent_state;
mod audit;
mod bad_input;
mod launch;
mod proxy;
mod seals;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
