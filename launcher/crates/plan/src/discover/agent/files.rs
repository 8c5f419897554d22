//! Finding and reading the files that a profile names.

use std::path::{Path, PathBuf};

use blackwall_paths::files::read_text;
use blackwall_paths::{End, TrustedPath};
use blackwall_policy::agent::settings;

use super::layers::{Layer, LayerKind};
use crate::discover::Scope;
use crate::facts::Findings;

/// Why a settings file could not be used. It may hold a mode or a guard all the same.
#[derive(Clone)]
pub enum Fault {
    /// The agent may well be able to read it.
    Unreadable(String),
    /// The agent will say so too.
    Syntax(String, LayerKind),
}

pub struct Reader<'a> {
    pub scope: &'a Scope<'a>,
    pub notes: Vec<String>,
    pub faults: Vec<Fault>,
}

impl Reader<'_> {
    /// Those of `names` that are there below `folder`, and are not denied.
    pub fn read(&mut self, folder: &Path, names: &[String], kind: LayerKind) -> Vec<Layer> {
        let paths = names.iter().flat_map(|name| matching(folder, name));
        paths.filter_map(|path| self.one(path, kind)).collect()
    }

    fn one(&mut self, name: PathBuf, kind: LayerKind) -> Option<Layer> {
        let (scope, mut found) = (self.scope, Findings::default());
        let path = scope.host.resolve(&name);
        if path.end != End::File || scope.hidden.cover(&path.real) {
            return None;
        }
        // The project's own is trusted only once the user has approved it, and a neighbour's never.
        let may_be_trusted = kind != LayerKind::Project || scope.host.is_in_project(&name);
        let trusted = may_be_trusted.then(|| scope.users_settings(&name, &mut found)).flatten();
        self.notes.extend(found.notes.into_iter().filter(|_| kind != LayerKind::Project));
        let text = trusted.as_ref().map_or_else(|| read_text(&path.real), TrustedPath::read_text);
        let shown = name.display();
        let text = text.map_err(|error| Fault::Unreadable(format!("cannot read {shown}: {error}")));
        let syntax = |error| {
            Fault::Syntax(
                format!(
                    "cannot read {shown}, so no host that it names is allowed, and prompts stay on: {error:#}"
                ),
                kind,
            )
        };
        let value = text.and_then(|it| settings::parse(&name, &it).map_err(syntax));
        let value = value.map_err(|fault| self.faults.push(fault)).ok()?;
        value.is_object().then_some(Layer { kind, name, value, is_trusted: trusted.is_some() })
    }
}

/// `name` below `folder`, or if it has a `*`, what that matches. As in a shell, no hidden name does.
pub fn matching(folder: &Path, name: &str) -> Vec<PathBuf> {
    let below = |folder: PathBuf, part: &str| {
        let Some(pattern) = part.contains('*').then(|| glob::Pattern::new(part).ok()).flatten()
        else {
            return vec![folder.join(part)];
        };
        let fits = |name: &str| pattern.matches(name) && !name.starts_with('.');
        let listed = folder.read_dir().into_iter().flatten().flatten();
        listed.filter(|it| it.file_name().to_str().is_some_and(fits)).map(|it| it.path()).collect()
    };
    let mut paths = vec![folder.to_owned()];
    for part in name.split('/').filter(|part| !part.is_empty()) {
        paths = paths.into_iter().flat_map(|folder| below(folder, part)).collect();
    }
    paths.sort();
    paths
}
