//! What of the user's own folder for an agent is shown or copied in the private one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::Origin;
use blackwall_policy::agent::{Profile, settings};

use super::files::matching;
use super::layers::{Layers, dialogs_file};
use crate::discover::presets::warm_source;
use crate::discover::{Scope, find_program};
use crate::facts::{AgentCache, Findings, Grant, SharedFile};
use crate::git::{Repository, outermost_work_tree};
use crate::{Access, Agent, AgentFolder, Copied};

pub fn agent(
    scope: &Scope,
    layers: &Layers,
    repository: Option<&Repository>,
    found: &mut Findings,
) -> Agent {
    let (host, state, profile) = (scope.host, scope.writes.state(), layers.profile);
    let mut users = |path: PathBuf| scope.users_file(&path, found).map(|path| path.real);
    let host_dialogs = dialogs_file(profile, host).and_then(&mut users);
    let mut copied = |name: PathBuf| Copied { source: users(profile.host_path(host, &name)), name };
    let host_login = profile.login.as_ref().and_then(|it| copied(it.file.clone()).source);
    // A Mac keeps the user's own login in the Keychain, so the sandboxes share one of theirs.
    let adopts_login =
        scope.policy.is_for_mac() && host_login.as_ref().is_some_and(|it| !it.exists());
    let fill =
        |template: &Option<String>| folder_name(template.as_ref()?, scope, layers, repository);
    let place = |(name, folder)| AgentFolder { name, folder, inside: PathBuf::new() };
    Agent {
        profile,
        program: find_program(host, &profile.program).map(|it| by_its_name(it.resolved(), profile)),
        private: state.agent_folder(&host.folder, &profile.state_name()),
        folders: profile.folders().map(place).collect(),
        host_login: if adopts_login {
            Some(state.common_login(&profile.state_name()))
        } else {
            host_login
        },
        adopts_login,
        host_dialogs,
        history: fill(&profile.history.folder).map(&mut copied),
        auto_memory: fill(&profile.context.memory).map(&mut copied),
        saved: profile.settings.saved.keys().map(|name| copied(name.into())).collect(),
        settings: layers.trusted.settings.clone(),
        proxy_variables: Vec::new(),
        outputs: Vec::new(),
        starter_files: starter_files(scope, profile),
    }
}

/// The agent looks for its folders of settings up to the top of the repository, and in the home.
fn starter_files(scope: &Scope, profile: &'static Profile) -> Vec<(PathBuf, &'static str)> {
    let (host, mut files) = (scope.host, Vec::new());
    for (name, text) in &profile.starter_files {
        let top = outermost_work_tree(host);
        let folders = host.folder.ancestors().take_while(|it| it.starts_with(top));
        let folders = folders.skip(usize::from(scope.policy.draft.is_some()));
        files.extend(folders.chain([&*host.home.real]).map(|it| (it.join(name), &**text)));
    }
    files
}

/// A version manager's shim is a link to the manager, which goes by the name that it was started under.
fn by_its_name(program: &ResolvedPath, profile: &Profile) -> PathBuf {
    let mut links = program.links.iter().map(|link| &link.at);
    links.find(|link| link.ends_with(&profile.program)).unwrap_or(&program.real).clone()
}

/// Fills in the project's place in the agent's folder. `None` if the agent has given it no name yet.
fn folder_name(
    template: &str,
    scope: &Scope,
    layers: &Layers,
    repository: Option<&Repository>,
) -> Option<PathBuf> {
    let project = &scope.host.folder;
    let dashed = |path: &Path| -> String {
        let one = |unit| {
            u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
        };
        path.to_string_lossy().encode_utf16().map(one).collect()
    };
    if template.contains("{name}") {
        let keys = layers.profile.dialogs.as_ref()?.name.as_ref()?;
        let name = settings::dig(&layers.trusted.dialogs, keys, project).as_str()?;
        let is_one_name = Path::new(name).file_name().is_some_and(|it| it == name);
        return is_one_name.then(|| template.replace("{name}", name).into());
    }
    let top = repository.and_then(|it| main_work_tree(scope, it)).unwrap_or(project);
    Some(
        template
            .replace("{project}", &dashed(project))
            .replace("{repository}", &dashed(top))
            .into(),
    )
}

/// A repository that a sandbox has made must not choose whose memory is copied in.
fn main_work_tree<'a>(scope: &Scope, repository: &'a Repository) -> Option<&'a Path> {
    let is_new = scope.writes.state().is_new_repository(&repository.work_tree.join(".git"));
    let common = repository.confirmed_folder().filter(|it| it.ends_with(".git"));
    let top = common.and_then(Path::parent).unwrap_or(&repository.work_tree);
    (is_new.is_ok_and(|it| !it) && !scope.host.is_home_or_above(top)).then_some(top)
}

/// Where each folder may stand inside, best first. The user's settings may hold paths that lead into it.
pub fn places(scope: &Scope, profile: &Profile) -> Vec<Vec<PathBuf>> {
    let host = scope.host;
    let one = |folder: &blackwall_policy::agent::profile::Folder| {
        // A variable that names the folder above would move other programs' files too.
        let moved =
            folder.moved(host).filter(|it| folder.below == *"" && *it != folder.usual(host));
        let moved = moved.map(|it| host.resolve(&it).real).filter(|it| !host.is_home_or_above(it));
        moved.into_iter().chain([folder.usual(host)]).collect()
    };
    profile.folders().map(|(_, folder)| one(folder)).collect()
}

/// What the profile lists, and those of `needed` that lie in the folder.
pub fn shared(
    scope: &Scope,
    profile: &Profile,
    needed: &[PathBuf],
    found: &mut Findings,
) -> Vec<SharedFile> {
    let folder = profile.folder.on(scope.host);
    let mut blanks = BTreeMap::new();
    for name in profile.shared.iter().filter(|name| !name.contains('*')) {
        let blank = match name {
            _ if name.ends_with('/') => Access::Empty,
            _ if name.ends_with(".json") => Access::File(b"{}\n".into()),
            _ => Access::File(Vec::new()),
        };
        blanks.insert(PathBuf::from(name.trim_end_matches('/')), Some(blank));
    }
    let patterns = profile.shared.iter().filter(|name| name.contains('*'));
    let matched = patterns.flat_map(|name| matching(&folder, name));
    let matched = matched.filter_map(|path| Some(path.strip_prefix(&folder).ok()?.to_owned()));
    let real_folder = scope.host.resolve(&folder).real;
    let named = needed.iter().map(|path| scope.host.resolve(path)).filter_map(|path| {
        let mut names = path.links.iter().map(|link| &link.at).chain([&path.real]);
        Some(
            names
                .find_map(|it| it.strip_prefix(&real_folder).ok().filter(|it| *it != ""))?
                .to_owned(),
        )
    });
    // A link among the parts of a folder stays a link, since the agent goes by where it leads.
    let is_link = |name: &PathBuf| name.iter().count() > 1 && folder.join(name).is_symlink();
    let (links, matched): (Vec<_>, Vec<_>) = matched.partition(is_link);
    let link = |name: PathBuf| {
        let target = scope.host.resolve(&folder.join(&name)).real;
        (name, Some(Access::Link(target)))
    };
    blanks.extend(links.into_iter().filter(|name| !is_private(profile, name)).map(link));
    for name in matched.into_iter().chain(named) {
        if !name.ancestors().any(|above| blanks.contains_key(above)) && !is_private(profile, &name)
        {
            blanks.insert(name, None);
        }
    }
    let share = |(name, blank): (PathBuf, Option<Access>)| {
        let fits = |it: &ResolvedPath| match &blank {
            Some(Access::Link(_)) => false,
            Some(blank) => it.end == if *blank == Access::Empty { End::Folder } else { End::File },
            None => it.exists(),
        };
        let source = scope.users_file(&folder.join(&name), found);
        let source = source.filter(|it| fits(it) && !scope.host.is_home_or_above(&it.real));
        let blank = blank.or_else(|| {
            Some(if source.as_ref()?.end == End::Folder {
                Access::Empty
            } else {
                Access::File(Vec::new())
            })
        })?;
        Some(SharedFile { name, source: source.map(|it| it.real), blank })
    };
    blanks.into_iter().filter_map(share).collect()
}

/// Whether the sandbox has its own at this name, or in it.
fn is_private(profile: &Profile, name: &Path) -> bool {
    let names = profile.settings.saved.keys().chain(&profile.caches).map(Path::new);
    let files =
        profile.login.iter().map(|it| &*it.file).chain(profile.dialogs.iter().map(|it| &*it.file));
    names.chain(files).any(|it| it.starts_with(name) || name.starts_with(it))
}

pub fn caches(scope: &Scope, profile: &'static Profile, found: &mut Findings) -> Vec<AgentCache> {
    let one = |(path, name): (&String, &'static String)| AgentCache {
        warm: warm_source(scope, &profile.host_path(scope.host, path), found),
        path: path.into(),
        name,
    };
    profile.caches.iter().zip(profile.cache_names()).map(one).collect()
}

/// A dotfile manager links each skill or command in by itself. A deeper link is a stranger's.
pub fn linked_parts(scope: &Scope, folder: &Path, origin: &Origin) -> Vec<Grant> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let grant = |link: PathBuf| {
        let mut grant = scope.imply(ResolvedPath::of(&link), origin.clone())?;
        // The link itself shows with its folder.
        grant.path.links.retain(|it| it.at != link);
        Some(grant)
    };
    links.filter_map(|link| grant(link.path())).collect()
}
