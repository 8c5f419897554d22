//! What a policy permits that a reviewer should know of. None of it fails an audit.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use blackwall_paths::{BUILD_FOLDERS, walk};
use blackwall_plan::{Access, Plan};
use blackwall_policy::HostPattern;
use blackwall_reports::Risk;
use serde::Deserialize;

/// How many of the project's names are looked at, and how many files are listed.
const BUDGET: usize = 50_000;
const LISTED: usize = 50;

/// `profiles/risks.toml` explains each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    secret_files: Vec<String>,
    samples: Vec<String>,
    home_secrets: Vec<String>,
    upload_hosts: Vec<String>,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../profiles/risks.toml")).expect("the risks are valid")
});

pub fn home_secrets() -> &'static [String] {
    &KNOWN.home_secrets
}

pub fn permitted_by<'a>(plans: impl Iterator<Item = (&'a str, &'a Plan)>) -> Vec<Risk> {
    let plans: Vec<_> = plans.collect();
    let mut risks = plans.first().map_or(Vec::new(), |(_, plan)| secret_files(plan));
    let devices =
        plans.iter().take(1).flat_map(|(_, plan)| plan.view.paths(|it| *it == Access::Device));
    risks.extend(devices.map(|path| Risk {
        name: path.display().to_string(),
        why: "--gpu passes it in, so a fault in its driver is a way out, and the audit does not test that".to_owned(),
    }));
    for (name, plan) in &plans {
        let risk = |why: &String| Risk {
            name: format!("the login of {name}"),
            why: format!("{why}, so any command there can read them"),
        };
        risks.extend(plan.credentials.inside.iter().map(risk));
    }
    let mut hosts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, plan) in plans {
        let allowed = plan.network.iter().flat_map(|rules| rules.hosts.keys());
        for pattern in allowed.filter(|pattern| takes_uploads(pattern)) {
            hosts.entry(pattern).or_default().push(name);
        }
    }
    risks.extend(hosts.iter().map(|(pattern, plans)| Risk {
        name: pattern.to_string(),
        why: format!(
            "anyone can upload there, so the project could leave by it (plans: {})",
            plans.join(", ")
        ),
    }));
    risks
}

fn secret_files(plan: &Plan) -> Vec<Risk> {
    let any_of = |patterns: &[String]| {
        let patterns: Vec<_> = patterns.iter().flat_map(|it| glob::Pattern::new(it)).collect();
        move |name: &str| patterns.iter().any(|pattern| pattern.matches(name))
    };
    let (is_secret, is_sample) = (any_of(&KNOWN.secret_files), any_of(&KNOWN.samples));
    let mut found = Vec::new();
    walk(&plan.project, BUDGET, |folder, name, kind| {
        let text = name.to_string_lossy();
        if kind.is_file() && is_secret(&text) && !is_sample(&text) {
            found.extend(Some(folder.join(name)).filter(|path| plan.view.shows(path)));
        }
        name != ".git" && !BUILD_FOLDERS.contains(&&*text)
    });
    found.truncate(LISTED);
    found.sort();
    let risk = |path: &std::path::PathBuf| Risk {
        name: path.strip_prefix(&plan.project).unwrap_or(path).display().to_string(),
        why: "it may hold secrets, and the sandbox can read it; --deny hides it".to_owned(),
    };
    found.iter().map(risk).collect()
}

fn takes_uploads(pattern: &HostPattern) -> bool {
    let mut known = KNOWN.upload_hosts.iter().map(|it| it.parse().expect("the risks are valid"));
    known.any(|known: HostPattern| match known.destination() {
        Some(host) => pattern.matches_host(host),
        // Anyone can take a name there, but one that is spelt out has its owner.
        None => pattern.shares_subdomains_with(&known),
    })
}
