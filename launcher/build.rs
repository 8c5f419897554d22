//! Embeds every agent and preset in `profiles`, so that adding one touches no Rust.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    ["agents", "presets"].into_iter().try_for_each(embed)
}

fn embed(kind: &str) -> io::Result<()> {
    let folder = Path::new("profiles").join(kind);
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
    fs::write(output.join(format!("{kind}.rs")), format!("&[{}]", rows.join(",")))
}
