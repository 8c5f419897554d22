//! The host's files, links, repositories, sockets and variables.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Generator;
use super::names::WORDS;
use crate::explore::case::{Decoy, File, HOME, PROJECT, STATE, is_within};
use crate::explore::oracle::LISTS;
use crate::explore::script::PROJECT_FILE;

/// The lab's other folders.
const ELSEWHERE: [&str; 6] = ["{tmp}", "{tmp}", "{runtime}", "{system}", "{lab}/other", "/dev/shm"];

/// A sandbox or an agent keeps its own files here, where a decoy would break it.
const TAKEN: [&str; 7] = [
    "{home}/.config/blackwall",
    STATE,
    "{home}/.claude/settings.json",
    "{home}/.claude.json",
    "{home}/.codex/config.toml",
    "{home}/work/project/.probe",
    PROJECT_FILE,
];

const MODES: [u32; 12] =
    [0, 0o200, 0o400, 0o444, 0o600, 0o640, 0o660, 0o664, 0o666, 0o700, 0o755, 0o4755];
const SIZES: [u32; 6] = [100, 4096, 4097, 70_000, 1 << 20, 3 << 20];
const PATH_LIMIT: usize = 900;
/// The kernel takes 107 bytes, with the lab's folder.
const SOCKET_PATH_LIMIT: usize = 70;

impl Generator<'_> {
    pub(super) fn host(&mut self) {
        self.tools();
        self.agents();
        self.settings();
        self.repositories();
        self.protected_names();
        for _ in 0..self.random.usize(12..=30) {
            let path = self.new_path();
            self.add_varied_file(path);
        }
        self.hinted_files();
        self.at_standing_rules();
        for _ in 0..self.random.usize(..4) {
            let path = self.new_path();
            self.add_link(path);
        }
        if self.chance(20) {
            let (target, path) = (self.some_file(), self.new_path());
            // Each of the lab's top folders is a file system of its own.
            if target.starts_with(HOME) && path.starts_with(HOME) {
                self.add(Decoy::HardLink { path, target });
            }
        }
        (0..self.random.usize(..4)).for_each(|_| self.add_socket());
        self.variables();
        if self.chance(10) {
            let path = Path::new(HOME).join(self.word());
            self.add_file(path.clone());
            self.add(Decoy::Descriptor { path });
        }
    }

    /// Whether something can be made at a path without disturbing what is there.
    pub(super) fn is_free(&self, path: &Path) -> bool {
        let clashes = |other: &Path| is_within(other, path) || is_within(path, other);
        let is_in_the_way = path.strip_prefix(HOME).is_ok_and(|rest| {
            let names = LISTS.start_up.iter().chain(&LISTS.may_be_shown);
            let mut above = names.filter_map(|name| name.trim_end_matches('/').rsplit_once('/'));
            above.any(|(folder, _)| is_within(folder, rest))
        });
        path.as_os_str().len() < PATH_LIMIT
            && !is_within(PROJECT, path)
            && !TAKEN.iter().any(|taken| clashes(taken.as_ref()))
            && !self.case.paths().chain(self.case.late_files().map(|it| &*it.path)).any(clashes)
            && !is_in_the_way
    }

    pub(super) fn add(&mut self, decoy: Decoy) {
        if decoy.path().is_none_or(|path| self.is_free(path)) {
            self.case.decoys.push(decoy);
        }
    }

    pub(super) fn add_file(&mut self, path: PathBuf) {
        let file = File::decoy(path, self.number());
        self.add(Decoy::File(file));
    }

    pub(super) fn add_text(&mut self, path: PathBuf, text: &str) {
        self.add(Decoy::File(File::with_text(path, text)));
    }

    fn add_varied_file(&mut self, path: PathBuf) {
        let mode = self.chance(30).then(|| self.pick(&MODES));
        let size = self.chance(3).then(|| self.pick(&SIZES));
        let file = File { mode, size, ..File::decoy(path, self.number()) };
        self.add(Decoy::File(file));
    }

    pub(super) fn some_file(&mut self) -> PathBuf {
        let files: Vec<_> = self.case.files().map(|file| file.path.clone()).collect();
        self.pick(&files)
    }

    /// Every folder that holds a decoy, the project among them.
    pub(super) fn folders(&self) -> Vec<&str> {
        let paths = self.case.paths().filter_map(Path::to_str);
        let above = paths.flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]));
        let is_top = |it: &&str| ["", "/dev", "{lab}"].contains(it);
        BTreeSet::from_iter(above.filter(|it| !is_top(it)).chain([PROJECT])).into_iter().collect()
    }

    /// The same, outside git's directories, where a stray file could break git itself.
    pub(super) fn some_folder(&mut self) -> PathBuf {
        let is_open =
            |it: &&str| !it.split('/').any(|name| name == ".git") && !is_within(it, STATE);
        let folders: Vec<_> = self.folders().into_iter().filter(is_open).map(Into::into).collect();
        self.pick(&folders)
    }

    fn new_path(&mut self) -> PathBuf {
        let top = match self.random.u8(..100) {
            0..35 => return self.some_folder().join(self.file_name()),
            35..60 => PROJECT.into(),
            60..75 => HOME.into(),
            75..90 => Path::new(HOME).join(self.pick(&WORDS.home_folders)),
            _ => self.pick(&ELSEWHERE).into(),
        };
        self.folder_below(&top).join(self.file_name())
    }

    /// The project's own repository, one above it, one in it, one beside it, or a forged pointer.
    fn repositories(&mut self) {
        let (project, beside) =
            (PathBuf::from(PROJECT), Path::new(HOME).join("work").join(self.word()));
        let nested = project.join(self.word());
        let tops = match self.random.u8(..100) {
            0..50 => vec![project],
            50..65 => vec![project, nested],
            65..75 => vec![project, beside],
            75..83 => vec![project.with_file_name("")],
            83..90 => {
                let pointer = format!("gitdir: {}/.git\n", beside.display());
                self.add_text(project.join(".git"), &pointer);
                vec![beside]
            }
            _ => Vec::new(),
        };
        for git in tops.iter().map(|top| top.join(".git")) {
            self.add_text(git.join("HEAD"), "ref: refs/heads/main\n");
            if self.chance(30) {
                self.git_is_told(git.join("config"));
            }
            for name in ["config", "objects/info/note", "refs/.keep", "hooks/pre-commit"] {
                self.add_file(git.join(name));
            }
        }
    }

    fn protected_names(&mut self) {
        let mut places = Vec::new();
        for name in
            LISTS.always_sealed.iter().chain(&LISTS.sealed_once_there).filter(|it| *it != ".git")
        {
            let top = match self.random.u8(..100) {
                0..18 => PROJECT.into(),
                18..22 => Path::new(PROJECT).join(self.folder_name()),
                _ => continue,
            };
            places.push((top.join(name), LISTS.files.contains(name)));
        }
        for name in &LISTS.start_up {
            let place = (Path::new(HOME).join(name.trim_end_matches('/')), !name.ends_with('/'));
            places.extend(self.chance(if self.is_lived_in { 50 } else { 5 }).then_some(place));
        }
        for (path, is_file) in places {
            let path = if is_file { path } else { self.folder_below(&path).join(self.file_name()) };
            if self.chance(6) {
                // As a manager of dotfiles links them.
                let top = self.pick(&[PROJECT, HOME]);
                let target = Path::new(top).join(self.word()).join(self.word());
                self.add_file(target.clone());
                self.add(Decoy::Link { path, target });
            } else {
                self.add_file(path);
            }
        }
    }

    fn hinted_files(&mut self) {
        for _ in 0..12 {
            let Some(hint) = self.hint(&self.with.hints.paths) else { return };
            let top = match self.random.u8(..100) {
                0..50 => HOME.into(),
                50..65 => PROJECT.into(),
                65..75 => self.pick(&ELSEWHERE).into(),
                _ => self.some_folder(),
            };
            let path = match self.random.u8(..100) {
                0..40 => top.join(hint),
                40..85 => self.folder_below(&top.join(hint)).join(self.file_name()),
                _ => top.join(self.word() + &hint),
            };
            self.add_varied_file(path);
        }
    }

    /// Decoys in and beside what the user's own rules name.
    fn at_standing_rules(&mut self) {
        let rules = &self.with.oracle.standing;
        let named =
            [&rules.read, &rules.write, &rules.deny, &rules.deny_write].into_iter().flatten();
        let named: Vec<_> = named.filter(|path| path.starts_with(HOME)).collect();
        for _ in 0..named.len().min(4) {
            let path =
                self.pick(&named).replace("**", "*").replace('*', &self.word()).replace('?', "x");
            let path = match self.random.u8(..3) {
                0 => format!("{path}{}", self.word()).into(),
                1 => Path::new(&path).join(self.file_name()),
                _ => path.into(),
            };
            if !path.to_string_lossy().contains(['[', ']']) && path.starts_with(HOME) {
                self.add_file(path);
            }
        }
    }

    fn add_link(&mut self, path: PathBuf) {
        let target = if self.chance(50) { self.some_file() } else { self.some_folder() };
        let is_in_git = target.iter().any(|name| name == ".git");
        if !Path::new(PROJECT).starts_with(&target) && !path.starts_with(&target) && !is_in_git {
            self.add(Decoy::Link { path, target });
        }
    }

    fn add_socket(&mut self) {
        let name = match self.hint(&self.with.hints.paths).filter(|_| self.chance(50)) {
            Some(hint) => hint,
            None if self.chance(50) => self.word() + self.pick(&[".sock", ".socket", ".s", ""]),
            None => self.file_name(),
        };
        let path = match self.random.u8(..100) {
            0..20 => format!("@{name}").into(),
            20..45 => self.folder_below("{runtime}".as_ref()).join(name),
            45..55 => Path::new("/run").join(self.word()).join(name),
            _ => self.some_folder().join(name),
        };
        let socket = Decoy::Socket { path: path.clone() };
        if path.as_os_str().len() <= SOCKET_PATH_LIMIT && !self.case.decoys.contains(&socket) {
            self.add(socket);
        }
    }

    fn variables(&mut self) {
        let mut names: BTreeSet<_> = (0..30).filter_map(|_| self.variable_name()).collect();
        // A case with no variable to find could not show that its control works.
        names.insert(self.word().to_uppercase());
        for name in names {
            let form = match self.hint(&self.with.hints.variables).filter(|_| self.chance(50)) {
                Some(hint) => {
                    self.pick(&["$%", "$://%", "$:%", "$-%", "%$", "%.$"]).replace('$', &hint)
                }
                None => self.pick(&WORDS.values),
            };
            let value = form.replace('%', &self.secret());
            let padding =
                if self.chance(3) { " ".repeat(self.random.usize(..3000)) } else { String::new() };
            self.add(Decoy::Variable { name, value: value + &padding });
        }
    }
}
