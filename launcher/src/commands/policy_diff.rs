//! `policy diff`: how one config file differs from another, as Markdown for a pull request.

use std::path::Path;

use anyhow::{Context, Result};
use blackwall_messages::print;
use blackwall_policy::config::Config;
use blackwall_policy::{Acceptance, Difference};
use blackwall_reports::markdown;

use super::configure::read_named;

/// Returns 1 if the new file is wider in any way.
pub fn run(old: &Path, new: &Path) -> Result<u8> {
    let read = |file: &Path| {
        let text = read_named(file).with_context(|| format!("cannot read {}", file.display()))?;
        Config::parse(file, &text)
    };
    let (old, new) = (read(old)?, read(new)?);
    let [had, has] =
        [&old, &new].map(|it| Vec::from_iter(it.rules.iter().map(|it| it.value.clone())));
    let Difference { mut wider, mut narrower } = Difference::between(&had, &has);
    wider.extend(only_in(&new, &old).map(|it| format!("An audit now accepts a failure of {it}.")));
    narrower.extend(
        only_in(&old, &new).map(|it| format!("An audit no longer accepts a failure of {it}.")),
    );

    let mut text = match (wider.is_empty(), narrower.is_empty()) {
        (false, _) => "The policy is **wider** than before.\n",
        (true, false) => "The policy is narrower than before.\n",
        (true, true) => "The policy permits the same as before.\n",
    }
    .to_owned();
    for (heading, sentences) in [("Wider", &wider), ("Narrower", &narrower)] {
        if !sentences.is_empty() {
            text += &format!("\n{heading}:\n\n");
            text.extend(sentences.iter().map(|it| format!("- {}\n", markdown::text(it))));
        }
    }
    print(&text)?;
    Ok(u8::from(!wider.is_empty()))
}

/// The acceptances of `one` that `other` lacks, or ends sooner.
fn only_in<'a>(one: &'a Config, other: &'a Config) -> impl Iterator<Item = String> {
    let last_day = |it: &Acceptance| it.expires.unwrap_or(time::Date::MAX);
    let others: std::collections::HashMap<_, _> =
        other.acceptances.iter().map(|it| (&it.id, last_day(it))).collect();
    let own = one
        .acceptances
        .iter()
        .filter(move |it| others.get(&it.id).is_none_or(|day| *day < last_day(it)));
    own.map(|it| it.expires.map_or(it.id.clone(), |day| format!("{} until {day}", it.id)))
}
