//! Builds mutants: most of them together in one program, and each of the rest by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use crate::proofs::Mutant;
use crate::schemata::{self, Schemata};
use crate::source::{self, Files};

pub struct Launchers {
    source: Files,
    /// Where the copy of the source is built, one build at a time.
    folder: Mutex<PathBuf>,
    combined: Vec<u8>,
    numbers: BTreeMap<Mutant, usize>,
    /// Keeps another run out of the folder.
    _lock: File,
}

impl Launchers {
    /// Every launcher has the edits of `common` too.
    pub fn build<'a>(mutants: impl Iterator<Item = &'a Mutant>, common: &Mutant) -> Result<Self> {
        let folder = Path::new(source::WORKSPACE).canonicalize()?.join("target/mutants");
        fs::create_dir_all(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        let (mut source, mutants) = (source::read()?, mutants.collect::<BTreeSet<_>>());
        source.extend(source::edited(&source, common)?);
        let Schemata { changed, numbers } = schemata::combine(&source, mutants.iter().copied())?;
        let alone = mutants.iter().filter(|it| !numbers.contains_key(**it)).count();
        println!("{} mutants share one build, and {alone} need their own.", numbers.len() - 1);
        let combined = compile(&folder, &source, &changed)?;
        Ok(Self { source, folder: Mutex::new(folder), combined, numbers, _lock: lock })
    }

    /// Makes a program at `path` that is this mutant.
    pub fn install(&self, mutant: &Mutant, path: &Path) -> Result<()> {
        let program = match self.numbers.get(mutant) {
            Some(number) => schemata::select(&self.combined, *number)?,
            None => {
                let changed = source::edited(&self.source, mutant)?;
                compile(&self.folder.lock().expect("no holder panics"), &self.source, &changed)?
            }
        };
        // A file that is open for writing cannot be run, and a process that another thread starts
        // inherits ours for a moment. So a different process writes the one that is run.
        let draft = path.with_extension("draft");
        fs::write(&draft, program)?;
        succeed(Command::new("install").arg(draft).arg(path))
    }
}

fn compile(folder: &Path, source: &Files, changed: &Files) -> Result<Vec<u8>> {
    let (copy, target) = (folder.join("source"), folder.join("target"));
    source::write(&copy, source, changed)?;
    let mut cargo = Command::new("cargo");
    cargo.current_dir(copy).args(["build", "--locked", "--quiet", "--profile", "mutant"]);
    // Edits leave dead code behind, and warnings about it would bury an error.
    cargo.env("RUSTFLAGS", "--allow=warnings").env("CARGO_INCREMENTAL", "1");
    succeed(cargo.env("CARGO_TARGET_DIR", &target))?;
    Ok(fs::read(target.join("mutant/blackwall"))?)
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{errors}");
    Ok(())
}
