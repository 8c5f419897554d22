//! The command line, as shells and `man` are told of it.

use blackwall_policy::agent;
use clap::{CommandFactory, Subcommand};

use super::{Command, Line};

/// The grammar as it is described, with each agent as a subcommand.
fn described() -> clap::Command {
    let agents = agent::names()
        .filter(|name| !Command::has_subcommand(name))
        .map(|name| clap::Command::new(name).about("Run this agent in the sandbox"));
    Command::augment_subcommands(Line::command()).subcommands(agents)
}

pub fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut described(), "blackwall", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// One page, with each subcommand's options after the whole's.
pub fn manual() -> std::io::Result<String> {
    let (mut page, mut grammar) = (Vec::new(), described());
    grammar.build();
    let man = clap_mangen::Man::new(grammar.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    for command in grammar.get_subcommands().filter(|command| !command.is_hide_set()) {
        let own = command
            .get_arguments()
            .filter(|it| it.get_help_heading().is_none() && it.get_id() != "help");
        let mut options = Vec::new();
        let bare = clap::Command::new("")
            .disable_help_flag(true)
            .args(own.map(|it| it.clone().conflicts_with(clap::builder::Resettable::Reset)));
        clap_mangen::Man::new(bare).render_options_section(&mut options)?;
        let heading = format!(
            ".SH \"BLACKWALL {}\"\n{}\n",
            command.get_name().to_uppercase(),
            command.get_about().unwrap_or_default()
        );
        page.extend(
            heading
                .bytes()
                .chain(String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", "").bytes()),
        );
    }
    man.render_extra_section(&mut page)?;
    Ok(String::from_utf8_lossy(&page).into_owned())
}
