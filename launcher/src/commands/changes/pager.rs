//! Showing a patch on a terminal. It was written inside, so nothing in it may be obeyed.

use std::io::{ErrorKind, Write};
use std::process::{Command, Stdio};

use anyhow::Result;
use blackwall_paths::Host;
use blackwall_plan::find_program;
use blackwall_reports::text::plain;
use blackwall_sys::signal::{Mask, Signal};

/// The patch with its control characters made visible, and in colour unless that is unwanted.
pub fn for_terminal(host: &Host, patch: &[u8]) -> String {
    let has_colour =
        host.variable("NO_COLOR").is_none() && host.variable("TERM") != Some("dumb".as_ref());
    let (mut shown, mut is_in_hunk) = (String::new(), false);
    for line in patch.split_inclusive(|it| *it == b'\n') {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        is_in_hunk = line.starts_with(b"@@")
            || is_in_hunk && !line.starts_with(b"diff ") && !line.starts_with(b"#");
        let colour = match (line.first(), is_in_hunk) {
            (Some(b'#'), _) => "33",
            (Some(b'@'), true) => "36",
            (Some(b'+'), true) => "32",
            (Some(b'-'), true) => "31",
            (Some(b' '), _) | (_, true) => "",
            _ => "1",
        };
        let mut text = String::new();
        for chunk in line.utf8_chunks() {
            text += &chunk.valid().split('\t').map(plain).collect::<Vec<_>>().join("\t");
            text += &chunk.invalid().escape_ascii().to_string();
        }
        shown += &if has_colour && !colour.is_empty() {
            format!("\x1b[{colour}m{text}\x1b[m\n")
        } else {
            text + "\n"
        };
    }
    shown
}

/// A pager that a sandbox could have written is passed over.
pub fn page(host: &Host, patch: &[u8]) -> Result<()> {
    let text = for_terminal(host, patch);
    let wanted = host
        .variables
        .get(std::ffi::OsStr::new("PAGER"))
        .map_or("less".into(), |it| it.to_string_lossy());
    let start = |words: Vec<String>| {
        let mut pager = Command::new(&find_program(host, words.first()?)?.resolved().real);
        pager.args(&words[1..]).env("LESS", host.variable("LESS").unwrap_or("FRX".as_ref()));
        pager.current_dir("/").stdin(Stdio::piped()).spawn().ok()
    };
    let Some(mut pager) = shlex::split(&wanted).and_then(start) else {
        return write_out(text.as_bytes());
    };
    // Ctrl-C is for the pager, which must not be left behind on the terminal.
    let mask = Mask::of(&[Signal::INT]).block();
    let _ = pager.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
    pager.wait()?;
    mask.restore();
    Ok(())
}

pub fn write_out(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
