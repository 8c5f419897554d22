//! Embeds every file of `profiles/agents`, so that adding an agent touches no Rust.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = Path::new("profiles/agents");
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut rows = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if let Some(name) = path.file_stem().filter(|_| path.extension() == Some("toml".as_ref())) {
            rows.push(format!("({name:?}, {:?})", fs::read_to_string(&path)?));
        }
    }
    rows.sort();
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(output.join("agents.rs"), format!("&[{}]", rows.join(",")))
}
