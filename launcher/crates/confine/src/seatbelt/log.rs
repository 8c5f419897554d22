//! What Seatbelt has refused, as the system's log has it.

use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::{Tag, folders};

const LOG: &str = "/usr/bin/log";
/// A sandbox can cause any number of denials. This many bytes of them are read.
const READ_LIMIT: u64 = 8 << 20;

/// The sandbox chooses the names in it.
#[derive(Serialize)]
pub struct Denial {
    pub program: String,
    pub operation: String,
    /// A path, a service, or an address such as `local:*:3000`.
    pub target: String,
}

impl Denial {
    /// The file, as the user knows it: what the command takes for its home stands for `home`.
    pub fn file(&self, home: &Path) -> Option<PathBuf> {
        let in_own = self.in_tmp().and_then(folders::in_own_folder);
        let in_home = in_own.and_then(|it| it.strip_prefix(folders::HOME).ok());
        let file = in_home.map_or(PathBuf::from(&self.target), |rest| home.join(rest));
        Some(file).filter(|it| it.is_absolute())
    }

    pub fn is_write_to_tmp(&self) -> bool {
        self.operation.starts_with("file-write")
            && self.in_tmp().is_some_and(|it| folders::in_own_folder(it).is_none())
    }

    fn in_tmp(&self) -> Option<&Path> {
        static TMP: LazyLock<Option<PathBuf>> = LazyLock::new(|| folders::real_tmp().ok());
        Path::new(&self.target).strip_prefix(TMP.as_ref()?).ok()
    }
}

/// Those of the last `minutes`, oldest first. It gives what it has found when `patience` runs out.
pub fn denials(tag: &Tag, minutes: u64, patience: Duration) -> Result<Vec<Denial>> {
    let mut output = tempfile::tempfile()?;
    // A program can log any words, but not as the kernel.
    let predicate = format!("processID == 0 AND eventMessage CONTAINS \"{tag}\"");
    let mut log = Command::new(LOG);
    log.args([
        "show",
        "--style",
        "ndjson",
        "--last",
        &format!("{minutes}m"),
        "--predicate",
        &predicate,
    ]);
    log.env_clear().stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null());
    let (mut log, started) =
        (log.spawn().with_context(|| format!("cannot start {LOG}"))?, Instant::now());
    while log.try_wait()?.is_none() && started.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(10));
    }
    let status = log.kill().and_then(|()| log.wait())?;
    ensure!(
        status.code().is_none_or(|it| it == 0),
        "{LOG} failed; only an administrator's account can read the log"
    );
    output.rewind()?;
    Ok(BufReader::new(output.take(READ_LIMIT))
        .lines()
        .map_while(Result::ok)
        .filter_map(|it| parse(&it))
        .collect())
}

/// As in `Sandbox: cat(123) deny(1) file-read-data /a/b`, with the tag on a line of its own.
fn parse(line: &str) -> Option<Denial> {
    let event: serde_json::Value = serde_json::from_str(line).ok()?;
    let (message, _tag) = event["eventMessage"].as_str()?.rsplit_once('\n')?;
    let (process, rest) = message.split_once("Sandbox: ")?.1.split_once(") deny(")?;
    let rest = rest.split_once(") ")?.1;
    let (operation, target) = rest.split_once(' ').unwrap_or((rest, ""));
    let program = process.rsplit_once('(')?.0;
    Some(Denial { program: program.into(), operation: operation.into(), target: target.into() })
}
