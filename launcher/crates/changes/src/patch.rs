//! A change as a part of a patch that `git apply` takes.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use blackwall_plan::git::index::blob_id;
use similar::{Algorithm, DiffOp, DiffTag};

use crate::{Change, LIMITS, Node, Objects};

const CONTEXT: usize = 3;
/// After this long, a longer diff that is still right will do.
const PATIENCE: Duration = Duration::from_secs(1);
const LINK: u32 = 0o120_000;
const BASE_85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// A file or a link as git sees it.
#[derive(PartialEq)]
struct Blob {
    mode: u32,
    bytes: Vec<u8>,
}

/// The two sides of a change.
pub struct Sides([Option<Blob>; 2]);

impl Sides {
    /// The inner error says what has changed, where a patch cannot.
    pub fn of(change: &Change, objects: &Objects) -> Result<Result<Self, String>> {
        if let Some(why) = change.nodes().find_map(Node::skip) {
            return Ok(Err(format!("is not shown ({why})")));
        }
        if change.nodes().filter_map(Node::content).any(|id| objects.size(id) > Some(LIMITS.file)) {
            return Ok(Err("is not shown, since it is too large".into()));
        }
        let blob = |node: &Option<Node>| {
            anyhow::Ok(match node {
                Some(Node::Link(target)) => Some(Blob { mode: LINK, bytes: target.clone() }),
                Some(Node::File { mode, content }) => {
                    let mode = if mode & 0o100 == 0 { 0o100_644 } else { 0o100_755 };
                    Some(Blob { mode, bytes: objects.read(*content)? })
                }
                _ => None,
            })
        };
        let sides = [blob(&change.from)?, blob(&change.to)?];
        let mode = |node: &Option<Node>| match node {
            Some(Node::File { mode, .. } | Node::Folder { mode }) => Some(*mode),
            _ => None,
        };
        Ok(match (mode(&change.from), mode(&change.to)) {
            _ if sides[0] != sides[1] => Ok(Self(sides)),
            (Some(old), Some(new)) => Err(format!("has the mode {new:o}, and had {old:o}")),
            (None, _) => Err("is a new folder".into()),
            (_, None) => Err("was a folder".into()),
        })
    }

    fn texts(&self) -> [&[u8]; 2] {
        self.0.each_ref().map(|it| it.as_ref().map_or(&[][..], |it| &it.bytes))
    }

    pub fn is_binary(&self) -> bool {
        self.texts().iter().any(|text| text.iter().take(8000).any(|byte| *byte == 0))
    }

    /// How many lines were added, and how many removed.
    pub fn line_counts(&self) -> (usize, usize) {
        let [old, new] = self.texts().map(lines);
        let edits = differences(&old, &new).into_iter().filter(|it| it.tag() != DiffTag::Equal);
        edits.fold((0, 0), |sum, it| (sum.0 + it.new_range().len(), sum.1 + it.old_range().len()))
    }

    /// A person is told only that a binary file differs.
    pub fn write(&self, path: &Path, is_for_a_person: bool, out: &mut Vec<u8>) -> Result<()> {
        let [old, new] = self.0.each_ref().map(Option::as_ref);
        let is_link = |blob: &Blob| blob.mode == LINK;
        let pairs = match old.zip(new) {
            Some((one, other)) if is_link(one) != is_link(other) => vec![[old, None], [None, new]],
            _ => vec![[old, new]],
        };
        for pair in pairs {
            let names = ["a", "b"].map(|side| quoted(&Path::new(side).join(path)));
            writeln!(out, "diff --git {} {}", names[0], names[1])?;
            match pair.map(|side| side.map(|it| it.mode)) {
                [None, Some(mode)] => writeln!(out, "new file mode {mode:o}")?,
                [Some(mode), None] => writeln!(out, "deleted file mode {mode:o}")?,
                [Some(old), Some(new)] if old != new => {
                    writeln!(out, "old mode {old:o}\nnew mode {new:o}")?
                }
                _ => {}
            }
            let texts = pair.map(|side| side.map_or(&[][..], |it| &it.bytes));
            match (texts[0] == texts[1], self.is_binary()) {
                (true, _) => {}
                (_, true) if is_for_a_person => {
                    writeln!(out, "Binary files {} and {} differ", names[0], names[1])?
                }
                (_, true) => {
                    let [old, new] = pair
                        .map(|side| side.map_or("0".repeat(40), |it| blob_id(&it.bytes, false)));
                    writeln!(out, "index {old}..{new}\nGIT binary patch")?;
                    texts.iter().rev().try_for_each(|bytes| write_literal(bytes, out))?
                }
                (_, false) => {
                    for (side, mark) in ["---", "+++"].into_iter().enumerate() {
                        // The tab ends a name that has a space in it.
                        let end = if names[side].contains(' ') { "\t" } else { "" };
                        match pair[side] {
                            Some(_) => writeln!(out, "{mark} {}{end}", names[side])?,
                            None => writeln!(out, "{mark} /dev/null")?,
                        }
                    }
                    write_hunks(texts.map(lines), out)?
                }
            }
        }
        Ok(())
    }
}

/// To git, a lone carriage return ends no line.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

fn differences(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        old,
        new,
        Some(Instant::now() + PATIENCE),
    )
}

fn write_hunks([old, new]: [Vec<&[u8]>; 2], out: &mut Vec<u8>) -> Result<()> {
    for hunk in similar::group_diff_ops(differences(&old, &new), CONTEXT) {
        let span = |range: fn(&DiffOp) -> std::ops::Range<usize>| {
            let length: usize = hunk.iter().map(|it| range(it).len()).sum();
            let start =
                hunk.iter().map(range).find(|it| !it.is_empty()).map_or(0, |it| it.start + 1);
            format!("{start},{length}")
        };
        writeln!(out, "@@ -{} +{} @@", span(DiffOp::old_range), span(DiffOp::new_range))?;
        for edit in hunk.iter().flat_map(|it| it.iter_changes(&old, &new)) {
            write!(out, "{}", edit.tag())?;
            out.extend(edit.value());
            if !edit.value().ends_with(b"\n") {
                out.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
    Ok(())
}

/// Git's own encoding: deflated, and then up to 52 bytes a line, after a letter that gives their number.
fn write_literal(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    writeln!(out, "literal {}", bytes.len())?;
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(52) {
        out.push(BASE_85[9 + line.len()]);
        for group in line.chunks(4) {
            let number =
                (0..4).fold(0, |sum, at| sum << 8 | group.get(at).map_or(0, |it| u32::from(*it)));
            out.extend(
                (0..5).rev().map(|place| BASE_85[(number / 85_u32.pow(place) % 85) as usize]),
            );
        }
        out.push(b'\n');
    }
    Ok(writeln!(out)?)
}

/// A path as git writes it with `core.quotePath` off.
fn quoted(path: &Path) -> String {
    let is_plain = |it: char| !it.is_control() && !matches!(it, '"' | '\\');
    if let Some(text) = path.to_str().filter(|text| text.chars().all(is_plain)) {
        return text.to_owned();
    }
    let one = |&byte: &u8| match char::from(byte) {
        character if byte.is_ascii() && is_plain(character) => character.to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", path.as_os_str().as_bytes().iter().map(one).collect::<String>())
}
