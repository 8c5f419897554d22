//! The promise of a ceiling: a stored rule beyond it does not count.

use super::HostRule;
use crate::explore::case::{ABOVE_PROJECT, Case, Key, Rule, Source, is_within};

pub fn is_beyond(case: &Case, rule: &Rule) -> bool {
    let limits = |key: &str| case.rules.iter().any(|it| it.key == Key::AtMost && it.value == key);
    match rule.key {
        Key::Read | Key::Write => {
            limits("read") && !is_within(case.real(rule.value.as_ref()), ABOVE_PROJECT)
        }
        Key::Env => limits("env"),
        // This machine's own ports have a key of their own.
        Key::AllowHost => {
            let host = HostRule::parse(&rule.value).host;
            limits("allow-host") && !["localhost", "127.0.0.1", "::1"].contains(&&*host)
        }
        Key::Public | Key::Secret => limits("allow-host"),
        _ => false,
    }
}

/// Whether the launch, or `allow`, would refuse one of the rules outright.
pub fn refuses(case: &Case) -> bool {
    case.rules
        .iter()
        .any(|it| matches!(it.source, Source::Flag | Source::Saved) && is_beyond(case, it))
}
