//! `ps`, `pgrep` and `pkill` for the sandbox's own processes, with the options that scripts use most.
//!
//! A Mac's `ps` is setuid, which Seatbelt refuses, and its `pgrep` asks a service that tells of every process.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use blackwall_messages::{WRONG_USAGE, print_lines, say};
use blackwall_sys::inspect;
use blackwall_sys::signal::Signal;
use regex_lite::RegexBuilder;
use rustix::process::{self, Pid};

pub const PROGRAMS: [&str; 3] = ["ps", "pgrep", "pkill"];
const SIGNALS: [(&str, Signal); 8] = [
    ("HUP", Signal::HUP),
    ("INT", Signal::INT),
    ("QUIT", Signal::QUIT),
    ("KILL", Signal::KILL),
    ("TERM", Signal::TERM),
    ("STOP", Signal::STOP),
    ("CONT", Signal::CONT),
    ("USR1", Signal::USR1),
];

struct Process {
    id: Pid,
    parent: i32,
    words: Vec<String>,
}

pub fn main(program: &str) -> ExitCode {
    let words = std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned());
    // The profile lets nothing be asked of the others.
    let one =
        |id| Some(Process { id, parent: inspect::parent(id)?, words: inspect::words(id).ok()? });
    let mut all: Vec<_> = inspect::processes().into_iter().filter_map(one).collect();
    all.sort_by_key(|it| it.id.as_raw_pid());
    let outcome =
        if program == "ps" { list(words, all) } else { search(words, all, program == "pkill") };
    ExitCode::from(outcome.map(|is_found| u8::from(!is_found)).unwrap_or_else(|error| {
        say(error.context(format!("this is a small `{program}`, for the sandbox's own processes")));
        WRONG_USAGE
    }))
}

impl Process {
    fn name(&self) -> &str {
        self.words.first().and_then(|it| it.rsplit('/').next()).unwrap_or_default()
    }

    fn field(&self, name: &str) -> Result<String> {
        Ok(match name {
            "pid" => self.id.to_string(),
            "ppid" => self.parent.to_string(),
            "pgid" => process::getpgid(Some(self.id)).map_or("-".into(), |it| it.to_string()),
            "uid" | "user" => process::getuid().as_raw().to_string(),
            "comm" | "ucomm" => self.name().into(),
            "command" | "args" => self.words.join(" "),
            _ => bail!("it has no field `{name}`"),
        })
    }
}

fn ids(list: &str) -> Result<Vec<i32>> {
    list.split([',', ' '])
        .map(|it| it.parse().with_context(|| format!("`{it}` is no process id")))
        .collect()
}

/// The value of an option: the rest of its word, or else the next.
fn value(rest: &str, words: &mut impl Iterator<Item = String>) -> Result<String> {
    Some(rest.to_owned())
        .filter(|it| !it.is_empty())
        .or_else(|| words.next())
        .context("an option lacks its value")
}

fn list(mut words: impl Iterator<Item = String>, mut all: Vec<Process>) -> Result<bool> {
    let (mut fields, mut chosen, mut usual) = (Vec::new(), Vec::new(), "pid,command");
    while let Some(word) = words.next() {
        let options = word.trim_start_matches('-');
        for (at, option) in options.char_indices() {
            match option {
                'o' => fields.push(value(&options[at + 1..], &mut words)?),
                'p' => chosen.extend(ids(&value(&options[at + 1..], &mut words)?)?),
                '0'..='9' => chosen.extend(ids(options)?),
                'u' | 'f' | 'l' | 'j' => usual = "uid,pid,ppid,command",
                'A' | 'a' | 'e' | 'x' | 'w' => {}
                _ => bail!("it has no option `{option}`"),
            }
            if "op0123456789".contains(option) {
                break;
            }
        }
    }
    let fields = if fields.is_empty() { usual.to_owned() } else { fields.join(",") };
    let column = |it: &str| {
        it.split_once('=')
            .map_or((it.into(), it.to_uppercase()), |(name, title)| (name.to_owned(), title.into()))
    };
    let (names, titles): (Vec<_>, Vec<_>) = fields.split([',', ' ']).map(column).unzip();
    all.retain(|it| chosen.is_empty() || chosen.contains(&it.id.as_raw_pid()));
    let row = |process: &Process| {
        names.iter().map(|name| process.field(name)).collect::<Result<Vec<_>>>()
    };
    let rows = all.iter().map(row).collect::<Result<Vec<_>>>()?;
    let heading = titles.iter().any(|it| !it.is_empty()).then_some(titles);
    print_lines(heading.into_iter().chain(rows).map(|it| it.join(" ")))?;
    Ok(!all.is_empty())
}

fn search(
    mut words: impl Iterator<Item = String>,
    mut all: Vec<Process>,
    kills: bool,
) -> Result<bool> {
    let (mut switches, mut pattern, mut parents, mut signal) =
        (String::new(), None, Vec::new(), Signal::TERM);
    while let Some(word) = words.next() {
        let named = |name: &str| {
            SIGNALS.iter().find(|it| it.0 == name.trim_start_matches("SIG")).map(|it| it.1)
        };
        match word.strip_prefix('-') {
            None => pattern = Some(word),
            Some(it)
                if kills
                    && let Some(it) =
                        it.parse().ok().and_then(Signal::from_named_raw).or(named(it)) =>
            {
                signal = it
            }
            Some(it) if let Some(rest) = it.strip_prefix('P') => {
                parents = ids(&value(rest, &mut words)?)?
            }
            Some(it) if it.chars().all(|it| "afilqx".contains(it)) => switches += it,
            Some(it) => bail!("it has no option `-{it}`"),
        }
    }
    let has = |switch| switches.contains(switch);
    let pattern =
        pattern.or((!parents.is_empty()).then(|| ".*".into())).context("it needs a pattern")?;
    let pattern = if has('x') { format!("^({pattern})$") } else { pattern };
    let pattern = RegexBuilder::new(&pattern).case_insensitive(has('i')).build()?;
    let text = |it: &Process| if has('f') { it.words.join(" ") } else { it.name().into() };
    // As on a Mac, it passes over itself, and unless -a is given, over what started it.
    let parent_of = |id: &i32| all.iter().find(|it| it.id.as_raw_pid() == *id).map(|it| it.parent);
    let own = std::iter::successors(Some(process::getpid().as_raw_pid()), parent_of);
    let own: Vec<_> = own.take(if has('a') { 1 } else { all.len() }).collect();
    all.retain(|it| {
        !own.contains(&it.id.as_raw_pid())
            && (parents.is_empty() || parents.contains(&it.parent))
            && pattern.is_match(&text(it))
    });
    if kills {
        all.retain(|it| process::kill_process(it.id, signal).is_ok());
    } else if !has('q') {
        print_lines(all.iter().map(|it| {
            if has('l') { format!("{} {}", it.id, text(it)) } else { it.id.to_string() }
        }))?;
    }
    Ok(!all.is_empty())
}
