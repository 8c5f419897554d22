//! Choosing presets by a project's marker files, such as `package.json`.
//!
//! Markers count only at a project's first launch. One that appears later may be the agent's, so it
//! opens no registry. Blackwall then suggests `blackwall allow --node`, or the like.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::{BUILD_FOLDERS, Host, walk};
use blackwall_policy::{Policy, Preset, Reason, Rule};
use blackwall_store::Writes;

use crate::git::up_to_work_tree;

/// How many names are looked at, and how many folders deep, at the first launch.
const BUDGET: usize = 5000;
const DEPTH: usize = 2;

type Marker = (&'static str, PathBuf);

pub fn detect_presets(policy: &mut Policy, host: &Host, writes: &Writes) -> Result<()> {
    let remembered = writes.state().detected_presets(&host.folder)?;
    let mut markers = markers_at_top(host);
    let mut believed = BTreeMap::new();
    if remembered.is_none() && !host.is_home_or_above(&host.folder) {
        markers.extend(markers_below(&host.folder));
        for (name, marker) in &markers {
            if !believed.contains_key(name) && predates_every_sandbox(name, marker, writes)? {
                believed.insert(*name, marker);
            }
        }
    }
    for name in Preset::names().filter(|it| !policy.presets.contains_key(it)).collect::<Vec<_>>() {
        if believed.contains_key(name) || remembered.iter().flatten().any(|it| *it == name) {
            policy
                .presets
                .insert(name, Rule { value: true, origin: Reason::DetectedPreset.into() });
            let news = believed.get(name).map(|marker| host.short(marker));
            policy
                .notes
                .extend(news.map(|marker| format!("{marker} turns --{name} on for this project")));
        } else if let Some((_, marker)) = markers.iter().find(|(preset, _)| *preset == name) {
            policy.suggested_presets.push((name, marker.clone()));
        }
    }
    policy.first_launch = remembered.is_none().then(|| believed.into_keys().collect());
    Ok(())
}

/// A marker in a folder that was writable before counts only if that project had the preset anyway.
fn predates_every_sandbox(preset: &str, marker: &Path, writes: &Writes) -> Result<bool> {
    for grant in marker.ancestors().filter(|above| writes.was_granted(above)) {
        if !writes.state().detected_presets(grant)?.is_some_and(|had| had.contains(&preset)) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn markers_at_top(host: &Host) -> Vec<Marker> {
    let folders = up_to_work_tree(host);
    let find = |preset: &'static Preset| {
        // Only the first launch's search finds a marker by its ending.
        let names = preset.markers.iter().filter(|name| !name.starts_with('*'));
        let mut paths =
            folders.iter().flat_map(|folder| names.clone().map(|name| folder.join(name)));
        Some((preset.name, paths.find(|path| path.is_file())?))
    };
    Preset::all().iter().filter_map(find).collect()
}

fn markers_below(project: &Path) -> Vec<Marker> {
    let (mut found, deepest) = (Vec::new(), project.iter().count() + DEPTH);
    walk(project, BUDGET, |folder, name, kind| {
        let is_marked = |preset: &&Preset| kind.is_file() && preset.is_marked_by(name);
        found.extend(Preset::all().iter().filter(is_marked).map(|it| (it.name, folder.join(name))));
        let passed_over =
            name.as_encoded_bytes().starts_with(b".") || BUILD_FOLDERS.iter().any(|it| name == *it);
        folder.iter().count() < deepest && !passed_over
    });
    found
}
