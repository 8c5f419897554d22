//! That no brokered token is in the plan's variables or files, and that each goes only where a rule says.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use blackwall_policy::Policy;
use bstr::ByteSlice;

use crate::credentials::{Requests, SHORTEST_KEY};
use crate::{Access, Plan};

pub fn stay_outside(policy: &Policy, plan: &Plan) -> Result<()> {
    for secret in &plan.credentials.secrets {
        for place in &secret.uses {
            let is_named = |it: &blackwall_policy::Secret| {
                secret.name == format!("${}", it.name)
                    && (&it.host, it.port) == (&place.host, place.port)
            };
            let is_granted = match &place.scope {
                Requests::Any => policy.secrets.iter().any(|it| is_named(&it.value)),
                Requests::Repository(rule) => policy.github.iter().any(|it| it.value == *rule),
                Requests::Paths(_) => plan.agent.is_some(),
                Requests::Downloads(_) => policy.presets.values().any(|it| it.value),
            };
            ensure!(is_granted, "{} is lent for {}", secret.name, place.host);
        }
        let Some(real) =
            secret.value.as_ref().map(|it| it.expose()).filter(|it| it.len() >= SHORTEST_KEY)
        else {
            continue;
        };
        for (name, rule) in &plan.environment {
            let is_its_own =
                secret.origin.is_asked_for() && secret.name == format!("${}", name.display());
            let is_passed = !is_its_own && policy.variables.iter().any(|it| it.value.name == *name);
            ensure!(
                is_passed || !rule.value.as_bytes().contains_str(real),
                "{} gets in, in ${}",
                secret.name,
                name.display()
            );
        }
        for (path, rule) in plan.view.entries() {
            let holds_it = matches!(&rule.value, Access::File(text) if text.contains_str(real));
            ensure!(!holds_it, "{} gets in, in {}", secret.name, path.display());
        }
    }
    ensure!(plan.credentials.signer.is_none() || policy.sign.is_some(), "your key signs");
    Ok(())
}
