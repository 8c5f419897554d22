//! One run, from preparing to cleaning up.

pub mod agent_state;
pub mod post_run;
