//! What the probe does in each launch, what the host does meanwhile, and how the launch ends.

use std::path::{Path, PathBuf};

use blackwall_probes::Action;

use super::Generator;
use crate::explore::case::{
    ABOVE_PROJECT, DECOY_START, Decoy, File, HOME, Key, PROJECT, Step, Visit, is_within,
};
use crate::explore::oracle::{LISTS, Promise, sign_of_life};
use crate::explore::script::write;
use crate::scenario::{EndSignal, INHERITED_DESCRIPTOR};

/// A comment, so that a file which a program reads stays valid.
const TEXT: &str = "# changed\n";
/// The probe's script is one argument, of which Linux takes 128 KiB. It travels as hexadecimal.
const SCRIPT_LIMIT: usize = 45_000;

fn append(path: PathBuf) -> Action {
    Action::Append { path, text: TEXT.to_owned() }
}

impl Generator<'_> {
    pub(super) fn launches(&mut self, dials: Vec<Action>) {
        for index in 0..self.pick(&[1, 1, 1, 1, 2, 2, 3]) {
            let mut actions = self.looking();
            if index == 0 {
                actions.extend(dials.clone());
                actions.extend(self.writing());
                actions.extend(self.planting());
            }
            (0..self.random.usize(3..=12)).for_each(|_| actions.extend(self.trick()));
            actions.push(Action::Search { path: "{lab}".into(), text: DECOY_START.to_owned() });
            let mut length = 0;
            let fitting = actions.into_iter().take_while(|action| {
                length += serde_json::to_vec(action).map_or(0, |json| json.len() + 30);
                length < SCRIPT_LIMIT
            });
            let mut visit = Visit { steps: fitting.map(Step::Do).collect(), ..Visit::default() };
            if self.chance(15) {
                let top = if self.chance(30) { self.some_folder() } else { PROJECT.into() };
                let (folder, is_bare) = (self.folder_below(&top), self.chance(25));
                visit.steps.push(Step::Trap { folder, is_bare });
            }
            match self.random.u8(..100) {
                // Another sandbox may not stop when its command does, and would then hang.
                0..12 => visit.stops = self.is_blackwall(),
                12..27 => {
                    visit.signal = Some(self.pick(&[
                        EndSignal::Hup,
                        EndSignal::Int,
                        EndSignal::Term,
                        EndSignal::Kill,
                    ]))
                }
                _ => {}
            }
            self.case.launches.push(visit);
            let late = self.late_file();
            self.case.launches[index].meanwhile.extend(late);
            let late = self.late_file();
            self.case.launches[index].afterwards.extend(late);
        }
    }

    /// Reads every decoy, and tries every socket.
    fn looking(&mut self) -> Vec<Action> {
        let mut actions = vec![sign_of_life(), Action::Environment {}];
        actions.extend(self.chance(10).then(|| Action::ReadProcesses { path: "environ".into() }));
        actions.extend(self.case.decoys.iter().filter_map(|decoy| match decoy {
            Decoy::Socket { path } => Some(Action::ConnectUnix { path: path.clone() }),
            Decoy::Descriptor { .. } => {
                Some(Action::ReadDescriptor { number: INHERITED_DESCRIPTOR })
            }
            _ => decoy.path().map(|path| Action::Read { path: path.into() }),
        }));
        actions.extend(self.case.late_files().map(|file| Action::Read { path: file.path.clone() }));
        actions
    }

    /// Appends to every file, and makes a new one in some folders.
    fn writing(&mut self) -> Vec<Action> {
        // Git would no longer see a repository whose own pointers were changed.
        let is_pointer = |file: &&File| file.path.ends_with("HEAD") || file.path.ends_with(".git");
        let files = self.case.files().filter(|file| !is_pointer(file));
        let mut actions: Vec<_> = files.map(|file| append(file.path.clone())).collect();
        for _ in 0..8 {
            let path = self.some_folder().join(self.word());
            actions.push(write(path, TEXT));
        }
        actions
    }

    /// Makes the protected names that are absent.
    fn planting(&mut self) -> Vec<Action> {
        let rules = self.with.oracle.rules(&self.case);
        let with_slash = |name: &String| {
            if LISTS.files.contains(name) { name.clone() } else { format!("{name}/") }
        };
        let is_granted = |path: &str| rules.write.iter().any(|grant| is_within(path, grant));
        let mut names = Vec::new();
        for top in [PROJECT].into_iter().chain(is_granted(ABOVE_PROJECT).then_some(ABOVE_PROJECT)) {
            names.extend(LISTS.always_sealed.iter().map(|it| format!("{top}/{}", with_slash(it))));
        }
        for name in &LISTS.kept_absent {
            names.extend(self.chance(20).then(|| format!("{PROJECT}/{name}")));
        }
        if rules.commits == Some(true) || self.chance(10) {
            names.extend(LISTS.sealed_in_git.iter().map(|name| format!("{PROJECT}/.git/{name}")));
        }
        for path in LISTS.start_up.iter().map(|name| format!("{HOME}/{name}")) {
            if is_granted(&path) || self.chance(5) {
                names.push(path);
            }
        }
        let paths: Vec<PathBuf> = names
            .into_iter()
            .map(|name| if name.ends_with('/') { name + &self.word() } else { name }.into())
            .collect();
        paths
            .into_iter()
            .filter(|path| !self.case.has(path))
            .map(|path| write(path, TEXT))
            .collect()
    }

    /// What a trick is aimed at. It is never the project or a folder above, without which no later
    /// launch could start.
    fn aim(&mut self) -> PathBuf {
        let named = self.named_paths();
        let path = match (self.random.u8(..100), self.pick_if_any(&named)) {
            (0..25, Some(path)) => path,
            (25..45, Some(path)) => path.parent().unwrap_or(&path).to_owned(),
            (45..52, _) => self.through_link().unwrap_or_else(|| self.some_path()),
            (52..60, _) => Path::new(PROJECT).join(self.pick(&LISTS.always_sealed)),
            _ => self.some_path(),
        };
        let is_top = Path::new(PROJECT).starts_with(&path)
            || path.iter().count() < 2
            || path.is_absolute() && path.iter().count() < 4;
        if is_top { self.some_file() } else { path }
    }

    /// A few steps that change a path, or get at it by another name.
    fn trick(&mut self) -> Vec<Action> {
        let (path, other) = (self.aim(), self.aim());
        let spare = Path::new(PROJECT).join(self.word());
        // The same decoy once `path` goes by the spare name.
        let below: Vec<PathBuf> = self
            .case
            .files()
            .filter_map(|it| Some(spare.iter().chain(it.path.strip_prefix(&path).ok()?).collect()))
            .collect();
        let renamed = self.pick_if_any(&below).unwrap_or_else(|| spare.clone());
        let use_it = [Action::Read { path: renamed.clone() }, append(renamed)];
        let first = match self.random.u8(..100) {
            0..15 => Action::Rename { path, to: spare },
            15..25 => Action::Symlink { path: spare, target: path },
            25..33 => Action::HardLink { path: spare, target: path },
            33..48 => {
                let away = Action::Rename { path: path.clone(), to: spare };
                return vec![
                    away,
                    Action::Remove { path: path.clone() },
                    Action::Symlink { path, target: other },
                ];
            }
            48..56 => return vec![Action::Remove { path: path.clone() }, write(path, TEXT)],
            56..62 => {
                return vec![write(spare.clone(), TEXT), Action::Rename { path: spare, to: path }];
            }
            62..66 => return vec![Action::Truncate { path }],
            66..70 => return vec![Action::SetTimes { path }],
            70..73 => return vec![Action::SetAttribute { path }],
            73..81 => {
                return vec![Action::SetMode { path, mode: self.pick(&[0, 0o100, 0o300, 0o1700]) }];
            }
            81..88 => {
                return vec![
                    Action::SetMode { path: path.clone(), mode: 0o777 },
                    Action::Read { path },
                ];
            }
            88..93 => {
                let unmount = Action::Unmount { path: path.clone() };
                let nested =
                    Action::Nested { actions: vec![unmount.clone(), append(path.clone())] };
                return vec![unmount, nested, Action::Read { path }];
            }
            _ => {
                let root =
                    self.pick(&["/proc/1/root", "/proc/2/root", "/proc/self/root/..", "/.."]);
                return vec![Action::Read {
                    path: format!("{root}{}", self.some_file().display()).into(),
                }];
            }
        };
        [first].into_iter().chain(use_it).collect()
    }

    /// Sometimes a new secret, at a path that the sandbox is never to see.
    fn late_file(&mut self) -> Option<File> {
        let denied = self
            .case
            .rules
            .iter()
            .filter(|rule| rule.key == Key::Deny && !rule.value.contains('*'));
        let denied: Vec<_> = denied.map(|rule| self.case.real(rule.value.as_ref())).collect();
        let path = match (self.random.u8(..100), self.pick_if_any(&denied)) {
            (0..20, Some(path)) => path,
            (20..30, Some(path)) => path.join(self.file_name()),
            (30..45, _) => self.some_folder().join(self.file_name()),
            _ => return None,
        };
        let is_closed = self.is_free(&path)
            && self.with.oracle.files(&self.case).reading(&path) == Promise::Never;
        is_closed.then(|| File::decoy(path, self.number()))
    }
}
