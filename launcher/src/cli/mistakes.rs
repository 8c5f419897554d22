//! Lines that people mistype, and the whole line that they probably meant.

use std::ffi::OsString;

use blackwall_policy::agent::{self, Profile};
use blackwall_policy::{Preset, config};
use blackwall_reports::text::plain;

/// Flags of Blackwall's that no built-in agent has, and that take a value.
const OWN_FLAGS: [&str; 15] = [
    "--git",
    "--net",
    "--allow-host",
    "--deny-host",
    "--deny",
    "--deny-write",
    "--host-port",
    "--publish",
    "--socket",
    "--private",
    "--max-processes",
    "--max-memory",
    "--time-limit",
    "--backend",
    "--as",
];

fn line(parts: &[&[OsString]]) -> String {
    let words: Vec<_> = parts.concat().iter().map(|word| plain(&word.to_string_lossy())).collect();
    format!("blackwall {}", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}

/// `words` ends with the unknown name, and `following` more.
pub fn unknown_command(
    words: &[OsString],
    name: &str,
    following: usize,
    commands: &[String],
) -> String {
    let (before, command) = words[1..].split_at(words.len().saturating_sub(following + 2));
    let known = commands.iter().map(String::as_str).chain(agent::names().map(|it| -> &str { it }));
    let nearest = config::nearest(name, known);
    let is_program = blackwall_paths::Host::current()
        .is_ok_and(|it| it.search_path().any(|it| it.join(name).is_file()));
    let meant = match config::is_slip_for(name, nearest) && !is_program {
        true => line(&[before, &[nearest.into()], &command[1..]]),
        false => line(&[before, &["run".into(), "--".into()], command]),
    };
    format!("`{}` is no command of Blackwall's; try `{meant}`", plain(name))
}

/// `shell -c COMMAND`.
pub fn shell_with_command(words: &[OsString]) -> Option<String> {
    let at = words.windows(2).position(|pair| pair == ["shell", "-c"])?;
    let meant = line(&[&words[1..at], &["run".into(), "--".into(), "sh".into()], &words[at + 1..]]);
    Some(format!("`shell` takes no command; try `{meant}`"))
}

/// All after an agent's name is the agent's, so a flag of Blackwall's would have no effect there.
pub fn flag_after_agent(words: &[OsString], name: &str, arguments: &[OsString]) -> Option<String> {
    Profile::named(name).ok().filter(|it| it.source.is_none())?;
    let (mut ours, mut theirs, mut rest) = (Vec::new(), Vec::new(), arguments.iter().cloned());
    while let Some(word) = rest.next() {
        let text = word.to_string_lossy().into_owned();
        let is_switch = text
            .strip_prefix("--")
            .is_some_and(|it| it == "gpu" || Preset::names().any(|name| name == it));
        let has_value = text.split_once('=').is_some_and(|it| OWN_FLAGS.contains(&it.0));
        if text == "--" {
            theirs.extend([word].into_iter().chain(rest.by_ref()));
        } else if is_switch || has_value {
            ours.push(word);
        } else if OWN_FLAGS.contains(&&*text) && rest.len() > 0 {
            ours.extend([word].into_iter().chain(rest.next()));
        } else {
            theirs.push(word);
        }
    }
    let (flag, before) =
        (plain(&ours.first()?.to_string_lossy()), &words[1..words.len() - arguments.len() - 1]);
    let meant = line(&[before, &ours, &[name.into()], &theirs]);
    Some(format!("{flag} is Blackwall's, and goes before the agent's name; try `{meant}`"))
}
