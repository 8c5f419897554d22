//! Embeds the defaults and every agent, preset and recipe in `profiles`, so that adding one touches no Rust.
//!
//! They are embedded as JSON, which each launch parses several times faster than TOML.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PROFILES: &str = "../../profiles";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={PROFILES}");
    let output = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo sets OUT_DIR")?);
    fs::write(output.join("defaults.json"), as_json(&Path::new(PROFILES).join("defaults.toml"))?)?;
    for kind in ["agents", "presets", "recipes"] {
        let mut rows = Vec::new();
        for entry in Path::new(PROFILES).join(kind).read_dir()? {
            let path = entry?.path();
            if let Some(name) =
                path.file_stem().filter(|_| path.extension() == Some("toml".as_ref()))
            {
                rows.push(format!("({name:?}, {:?})", as_json(&path)?));
            }
        }
        rows.sort();
        fs::write(output.join(format!("{kind}.rs")), format!("&[{}]", rows.join(",")))?;
    }
    Ok(())
}

fn as_json(path: &Path) -> Result<String> {
    let table: toml::Table = toml::from_str(&fs::read_to_string(path)?)
        .map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(serde_json::to_string(&table)?)
}
