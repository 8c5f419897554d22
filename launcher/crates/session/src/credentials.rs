//! Starting the broker, and having the sandbox trust it.

use anyhow::{Context, Result};
use blackwall_plan::{Access, Plan};
use blackwall_policy::Reason;
use blackwall_proxy::Broker;

/// `None` if no server has a secret. A launch then makes no key, and reads no certificate.
pub fn start_broker(plan: &mut Plan) -> Result<Option<Broker>> {
    let broker = plan.network.as_ref().map(|_| Broker::new(&plan.credentials));
    let Some(broker) = broker.transpose().context("cannot start the broker")?.flatten() else {
        return Ok(None);
    };
    for file in &plan.credentials.trust_files {
        if plan.view.at(&file.path).is_some_and(|it| matches!(it.value, Access::File(_))) {
            plan.view.set(
                &file.path,
                Access::File(broker.authority().fill(file)),
                Reason::Broker.into(),
            );
        }
    }
    Ok(Some(broker))
}
