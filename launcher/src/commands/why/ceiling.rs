//! What the ceiling adds to an answer.

use blackwall_paths::Host;
use blackwall_plan::Plan;

use super::Answer;

/// What would change the answer, as far as the plan's ceiling lets a user do it.
pub fn change(Answer { change, grants, from, .. }: &Answer, plan: &Plan, host: &Host) -> String {
    let Some(ceiling) = &plan.ceiling else { return change.clone() };
    let mut refusals = grants
        .iter()
        .enumerate()
        .filter_map(|(index, it)| Some((index, it, ceiling.refusal(it, host)?)));
    if from.starts_with(&*ceiling.file.to_string_lossy()) && change.starts_with("drop that rule") {
        let contact = ceiling.contact.iter().map(|it| format!("; {it}"));
        return format!("no flag, since that rule is the ceiling's{}", contact.collect::<String>());
    }
    match refusals.next() {
        Some((0, grant, bound)) if !change.contains("--deny") => {
            format!("no flag, since {}", ceiling.explain(grant, bound))
        }
        Some((_, grant, bound)) => format!("{change}; but {}", ceiling.explain(grant, bound)),
        None => change.clone(),
    }
}
