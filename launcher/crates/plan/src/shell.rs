//! Making a shell inside tell itself from one outside, and keep its history.

use std::ffi::{OsStr, OsString};
use std::path::Path;

const MARK: &str = "[blackwall] ";
/// In the home. That folder is kept for the project.
const HISTORY: &str = ".local/state";

fn name(shell: &OsStr) -> &str {
    Path::new(shell).file_name().and_then(OsStr::to_str).unwrap_or("sh")
}

pub fn command(shell: &OsStr) -> Vec<OsString> {
    let mut words = vec![shell.to_owned()];
    if name(shell) == "fish" {
        let prompt = format!(
            "functions -c fish_prompt usual_prompt; function fish_prompt; echo -n '{MARK}'; usual_prompt; end"
        );
        words.extend(["--init-command".into(), prompt.into()]);
    }
    words
}

pub fn variables(shell: &OsStr, home: &Path) -> Vec<(&'static str, OsString)> {
    let history = home.join(HISTORY).join(format!("{}_history", name(shell)));
    let own = match name(shell) {
        // The system's bashrc sets the prompt anew, and this runs after it.
        "bash" => ("PROMPT_COMMAND", format!(r#"history -a; PS1="{MARK}${{PS1#"{MARK}"}}""#)),
        "zsh" => ("SAVEHIST", "10000".to_owned()),
        _ => ("PS1", format!("{MARK}$ ")),
    };
    let mut variables = vec![("HISTFILE", history.into()), ("HISTSIZE", "10000".into())];
    variables.push((own.0, own.1.into()));
    variables.extend((name(shell) == "zsh").then(|| ("PS1", format!("{MARK}%~ %# ").into())));
    variables
}

/// The name in the home, and the text, of a start-up file. With none, zsh would ask questions first.
pub fn start_up_file(shell: &OsStr) -> Option<(&'static str, String)> {
    let text = format!("PS1='{MARK}%~ %# '\nsetopt inc_append_history\n");
    (name(shell) == "zsh").then_some((".zshrc", text))
}
