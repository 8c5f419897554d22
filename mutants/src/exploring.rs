//! How many of the missing defences the explorer finds by itself, with the catalogue off.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::audit::{Auditor, Search};
use crate::defences::{Account, Edit};
use crate::proofs::{Mutant, Proof};

/// The families about files, the environment and the network. The explorer tries no system calls.
const FAMILIES: [&str; 8] =
    ["secrets", "files", "vcs", "agent-config", "persistence", "links", "environment", "network"];
/// The share of their defences, in percent, that must be found.
const BAR: usize = 70;
/// A hole that the catalogue once lacked, which must always be among those found.
const REQUIRED: &str = "denials-in-company";

/// The family that a proof's defence is counted under, if the explorer is to find it.
pub fn family(proof: &Proof) -> Option<&'static str> {
    FAMILIES.into_iter().find(|family| proof.red[0].split('.').next() == Some(family))
}

/// Only the finding counts here, and shrinking it would take most of the time.
pub fn no_shrinking() -> Mutant {
    let file = "../scenarios/src/explore/trial.rs";
    vec![Edit(file.into(), "trials <= SHRINK_LIMITS.0".into(), "false".into())]
}

pub fn measure(proofs: &[&Proof], auditor: &Auditor, most: u64) -> Result<bool> {
    // What the real launcher shows too would be no sign of a missing defence.
    if let Search { found: Some(id), .. } = auditor.explore(&Mutant::new(), Account::Any, most)? {
        bail!("the explorer finds {id} with every defence in place");
    }
    let (mut counts, mut lacks_required) = (BTreeMap::<_, (usize, usize)>::new(), false);
    let search = |proof: &Proof| auditor.explore(proof.without(), proof.account, most);
    crate::side_by_side(proofs, search, |proof, search| {
        let Search { found, cases } = search?;
        let (label, id) = found.as_ref().map_or(("missed", "nothing"), |id| ("found", id));
        println!("{label:<12}{}: {id} in {cases} cases", proof.name);
        let count = counts.entry(family(proof).unwrap_or_default()).or_default();
        *count = (count.0 + usize::from(found.is_some()), count.1 + 1);
        lacks_required |= proof.name == REQUIRED && found.is_none();
        Ok(())
    })?;
    println!();
    for (family, (found, all)) in &counts {
        println!("{family:<14}{found:>4} of {all}");
    }
    let found: usize = counts.values().map(|count| count.0).sum();
    let share = 100 * found / proofs.len();
    println!(
        "The explorer found {found} of {}, which is {share}%. The bar is {BAR}%.",
        proofs.len()
    );
    Ok(share >= BAR && !lacks_required)
}
