//! What the user has decided for a project: trust, saved grants and presets, and what they were told.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::read_text;
use blackwall_policy::config::{self, Config};
use blackwall_policy::{Preset, Setting};
use sha2::{Digest, Sha256};

use super::{State, key, path_list, store};

const TRUST_HEADER: &str = "blackwall-trust 1\n";

fn digest_record(text: &str) -> String {
    format!("blackwall-trust-digest 1\n{}\n", hex::encode(Sha256::digest(text)))
}

impl State {
    /// Whether `file` was trusted when it held exactly this text.
    pub fn is_trusted(&self, file: &Path, text: &str) -> bool {
        fs::read_to_string(self.trust_record(file)).is_ok_and(|record| {
            record.strip_prefix(TRUST_HEADER) == Some(text) || record == digest_record(text)
        })
    }

    pub fn trust(&self, file: &Path, text: &str) -> Result<()> {
        store(&self.trust_record(file), format!("{TRUST_HEADER}{text}").as_bytes())
    }

    /// The same for a file that may hold tokens, of which only a digest is kept.
    pub fn trust_by_digest(&self, file: &Path, text: &str) -> Result<()> {
        store(&self.trust_record(file), digest_record(text).as_bytes())
    }

    pub fn distrust(&self, file: &Path) -> Result<()> {
        match fs::remove_file(self.trust_record(file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => Ok(result?),
        }
    }

    /// The text that `file` had when it was last trusted.
    pub fn trusted_text(&self, file: &Path) -> Option<String> {
        Some(
            fs::read_to_string(self.trust_record(file))
                .ok()?
                .strip_prefix(TRUST_HEADER)?
                .to_owned(),
        )
    }

    pub fn saved_grants(&self, project: &Path) -> Result<Config> {
        Self::read_grants(&self.grants_file(project))
    }

    pub fn read_grants(path: &Path) -> Result<Config> {
        let text = match read_text(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Config::default());
            }
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut saved = Config::parse(path, &text)?;
        // A file that an earlier release saved may hold `quiet`.
        saved.rules.retain(|rule| rule.value.is_policy());
        Ok(saved)
    }

    /// Saves `settings`, after those that were saved before unless `afresh`.
    pub fn save_grants(&self, project: &Path, settings: &[Setting], afresh: bool) -> Result<()> {
        let _turn = self.lock(&self.project_folder(project))?;
        let earlier = if afresh { Vec::new() } else { self.saved_grants(project)?.rules };
        let text = config::render(earlier.iter().map(|rule| &rule.value).chain(settings))?;
        store(&self.grants_file(project), text.as_bytes())
    }

    pub fn remove_grants(&self, project: &Path, goes: impl Fn(&Setting) -> bool) -> Result<()> {
        let _turn = self.lock(&self.project_folder(project))?;
        let earlier = self.saved_grants(project)?.rules;
        let text = config::render(earlier.iter().map(|rule| &rule.value).filter(|it| !goes(it)))?;
        store(&self.grants_file(project), text.as_bytes())
    }

    /// Those of `notes` that no launch in this project has printed. They then count as printed.
    pub fn not_yet_said<'a>(&self, project: &Path, notes: &'a [String]) -> Vec<&'a String> {
        if notes.is_empty() {
            return Vec::new();
        }
        let record = self.project_folder(project).join("said");
        let digest = |note: &String| PathBuf::from(hex::encode(&Sha256::digest(note)[..16]));
        // At worst, a note is printed again.
        let mut said = path_list::read(&record).ok().flatten().unwrap_or_default();
        let new: Vec<_> = notes.iter().filter(|note| said.insert(digest(note))).collect();
        if !new.is_empty() {
            let _ = store(&record, &path_list::encode(&said));
        }
        new
    }

    /// The folders that a sandbox has set `core.hooksPath` to, for later sandboxes to use.
    pub fn hook_folders(&self, project: &Path) -> Result<BTreeSet<PathBuf>> {
        Ok(path_list::read(&self.project_folder(project).join("hook-folders"))?.unwrap_or_default())
    }

    pub fn mount_points(&self, project: &Path) -> Result<BTreeSet<PathBuf>> {
        Ok(path_list::read(&self.project_folder(project).join("mount-points"))?.unwrap_or_default())
    }

    pub fn record_mount_points(&self, project: &Path, paths: &BTreeSet<PathBuf>) -> Result<()> {
        store(&self.project_folder(project).join("mount-points"), &path_list::encode(paths))
    }

    pub fn record_hook_folders(&self, project: &Path, folders: &BTreeSet<PathBuf>) -> Result<()> {
        store(&self.project_folder(project).join("hook-folders"), &path_list::encode(folders))
    }

    /// `None` if nothing was ever launched in this project.
    pub fn detected_presets(&self, project: &Path) -> Result<Option<Vec<&'static str>>> {
        let names = path_list::read(&self.project_folder(project).join("presets"))?;
        Ok(names.map(|names| Preset::names().filter(|it| names.contains(Path::new(it))).collect()))
    }

    pub fn record_presets(&self, project: &Path, names: &[&str]) -> Result<()> {
        store(&self.project_folder(project).join("presets"), &path_list::encode(names))
    }

    pub fn grants_file(&self, project: &Path) -> PathBuf {
        self.project_folder(project).join("allowed.toml")
    }

    fn trust_record(&self, file: &Path) -> PathBuf {
        self.part("trust").join(key(file))
    }
}
