//! Choosing presets by a project's marker files, which a sandbox may have planted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use blackwall_paths::{Host, walk};
use blackwall_policy::{Origin, Policy, Preset, Rule};

use crate::{BUILD_FOLDERS, up_to_work_tree};

/// How many names are looked at, and how many folders deep, at the first launch.
const BUDGET: usize = 5000;
const DEPTH: usize = 2;

/// Markers count at a project's first launch. One that appears later earns only a hint.
pub(super) fn detect_presets(policy: &mut Policy, host: &Host) {
    let remembered = blackwall_store::State::of(host).detected_presets(&host.folder);
    let mut markers = markers_at_top(host);
    let detected = remembered.clone().unwrap_or_else(|| {
        if !host.is_home_or_above(&host.folder) {
            markers.extend(markers_below(&host.folder));
        }
        markers.keys().copied().filter(|name| predates_every_sandbox(host, name)).collect()
    });
    for name in
        Preset::names().filter(|name| !policy.presets.contains_key(name)).collect::<Vec<_>>()
    {
        let marker = markers.get(name).map(|marker| host.short(marker));
        if detected.contains(&name) {
            let origin = Origin::Default("found at the first launch");
            policy.presets.insert(name, Rule { value: true, origin });
            let news = marker.filter(|_| remembered.is_none());
            policy
                .notes
                .extend(news.map(|marker| format!("{marker} turns --{name} on for this project")));
        } else if let Some(marker) = marker {
            policy.notes.push(format!(
                    "a sandbox may have made {marker}, so --{name} is off; `blackwall allow --{name}` turns it on"
                ));
        }
    }
    policy.first_launch = remembered.is_none().then_some(detected);
}

/// A folder that is new as a project may have been writable as a part of another.
fn predates_every_sandbox(host: &Host, name: &str) -> bool {
    let mut ground = host
        .folder
        .ancestors()
        .filter(|above| blackwall_store::State::of(host).was_writable(above));
    ground.all(|above| {
        blackwall_store::State::of(host)
            .detected_presets(above)
            .is_some_and(|had| had.contains(&name))
    })
}

fn markers_at_top(host: &Host) -> BTreeMap<&'static str, PathBuf> {
    let folders = up_to_work_tree(host);
    let find = |preset: &'static Preset| {
        let mut paths =
            folders.iter().flat_map(|folder| preset.markers.iter().map(|name| folder.join(name)));
        Some((preset.name, paths.find(|path| path.is_file())?))
    };
    Preset::all().iter().filter_map(find).collect()
}

fn markers_below(project: &Path) -> BTreeMap<&'static str, PathBuf> {
    let mut found = BTreeMap::new();
    let deepest = project.iter().count() + DEPTH;
    walk(project, BUDGET, |folder, name, kind| {
        let marked = Preset::all()
            .iter()
            .filter(|preset| kind.is_file() && preset.markers.iter().any(|it| name == it.as_str()));
        for preset in marked {
            found.entry(preset.name).or_insert_with(|| folder.join(name));
        }
        let passed_over =
            name.as_encoded_bytes().starts_with(b".") || BUILD_FOLDERS.iter().any(|it| name == *it);
        folder.iter().count() < deepest && !passed_over
    });
    found
}
