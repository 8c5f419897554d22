//! Hints at what Seatbelt has refused. On a Mac, the launcher learns of that only from the system's log.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use blackwall_confine::seatbelt::Tag;
use blackwall_confine::seatbelt::log::{self, Denial};
use blackwall_messages::some_of;
use blackwall_paths::{Host, Moment};
use blackwall_plan::Plan;

const PATIENCE: Duration = Duration::from_secs(3);

pub fn hints(plan: &Plan, host: &Host, started: Moment) -> Vec<String> {
    let minutes = (Moment::now().seconds() - started.seconds()).unsigned_abs() / 60 + 1;
    let tag = Tag::of_launch(&plan.project, std::process::id());
    let denials = log::denials(&tag, minutes, PATIENCE).unwrap_or_default();
    // Programs look at much of the system that they do not need.
    let is_users = |it: &Path| it.starts_with(&host.home.real) || it.starts_with(&plan.project);
    let (mut files, mut others) = (BTreeSet::new(), BTreeSet::new());
    for denial in &denials {
        match denial.file(&host.home.real) {
            Some(file) if denial.operation.starts_with("file-") && is_users(&file) => {
                files.insert(host.short(&file));
            }
            _ => others.extend(hint(denial)),
        }
    }
    let files = (!files.is_empty()).then(|| {
        format!(
            "Seatbelt refused {}; `blackwall why PATH` says what would allow it",
            some_of(files)
        )
    });
    files.into_iter().chain(others.into_iter().take(3)).collect()
}

fn hint(denial @ Denial { operation, target, .. }: &Denial) -> Option<String> {
    let port = target.rsplit_once(':').and_then(|it| it.1.parse::<u16>().ok());
    Some(match (operation.as_str(), port) {
        ("network-bind", Some(0)) => "a program could not take a free port; if it is a server, give it one that --publish names, or use --share-loopback".into(),
        ("network-bind", Some(port)) => format!("a server could not listen at port {port}; `blackwall allow --publish {port}` gives it that port"),
        ("network-outbound", Some(80 | 443)) => "a program did not use the proxy; have it obey HTTPS_PROXY".into(),
        ("network-outbound", Some(port @ 1024..)) => format!("a connection to port {port} was refused; if that is this Mac's, `blackwall allow --host-port {port}` opens it"),
        ("mach-lookup", _) if target.starts_with("com.apple.trustd") => {
            "a program could not have the system verify a certificate; --system-trust allows that, and weakens the network's rules".into()
        }
        _ if denial.is_write_to_tmp() => "a program could not write in /tmp; have it obey TMPDIR".into(),
        _ => return None,
    })
}
