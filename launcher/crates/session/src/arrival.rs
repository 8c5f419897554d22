//! The checks around `apply`. What it brings over was written in a sandbox, so it is checked as a run's is.

use anyhow::Result;
use blackwall_paths::Host;
use blackwall_plan::{Plan, Task};
use blackwall_store::State;

use crate::post_run::{Checks, Occasion};

/// `plan` is that of a run in the project with no draft.
pub fn checked_as_a_run(plan: &Plan, host: &Host, bring_over: impl FnOnce()) -> Result<()> {
    crate::record_writes(plan, &State::of(host))?;
    let mut checks = Checks::before(plan, &Task::Shell);
    bring_over();
    checks.run(plan, host, Occasion::End);
    Ok(())
}
