//! The command line.

mod flags;

use std::ffi::OsString;
use std::path::PathBuf;

use blackwall_reports::text::plain;
use clap::error::{ContextValue, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

pub use flags::Flags;

use crate::agent;
use crate::message::{NOT_CONFINED, WRONG_USAGE};

const EXAMPLES: &str = "\
Examples:
  blackwall claude                            Claude Code, confined to this folder
  blackwall --allow-host crates.io codex      Codex, with one more host
  blackwall -r ../library run -- make test    any command, with one more folder
  blackwall allow --git commit                let it commit here, from now on
  blackwall why ~/.npmrc                      what a sandbox sees there, and why
  blackwall import .claude/settings.json      a config from Claude Code's sandbox settings
  blackwall audit --html audit.html           try to escape, and report";

/// Confine a coding agent to one project, and prove that the sandbox holds.
#[derive(Parser)]
#[command(name = "blackwall", version, after_help = EXAMPLES, disable_help_subcommand = true)]
struct Line {
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    #[command(skip)]
    Agent { name: String, arguments: Vec<OsString> },
    /// Run a command in the sandbox
    Run {
        #[command(flatten)]
        flags: Flags,
        /// The command and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
    /// Start your shell in the sandbox
    Shell {
        #[command(flatten)]
        flags: Flags,
    },
    /// Try every escape on decoys, and report
    Audit {
        #[command(flatten)]
        options: AuditOptions,
        #[command(flatten)]
        flags: Flags,
    },
    /// Say whether a path, a host or a variable gets in, and by which rule
    Why {
        /// Write a file that looks like a host as ./NAME, and quote a variable: '$NAME'
        #[arg(value_name = "PATH|HOST[:PORT]|$VAR")]
        subject: OsString,
        #[command(flatten)]
        flags: Flags,
    },
    /// Save grants for this project; a host takes effect at once. With none, show them
    Allow {
        #[arg(value_name = "HOST")]
        hosts: Vec<crate::policy::HostPattern>,
        /// Forget what was saved before
        #[arg(long)]
        reset: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// Be asked, in this terminal, when a sandbox wants a new host
    Watch,
    /// Show which hosts this project's sandboxes were allowed and refused
    Log {
        /// As lines of JSON
        #[arg(long)]
        json: bool,
    },
    /// Write a short .blackwall.toml to start from
    Init {
        /// Write your own config, for every project, instead
        #[arg(long)]
        user: bool,
    },
    /// Show what .blackwall.toml would widen, and trust its exact content
    Trust {
        /// Only show it
        #[arg(long)]
        print: bool,
        /// Take the trust back
        #[arg(long, conflicts_with = "print")]
        revoke: bool,
    },
    /// Print a config made from Claude Code's or sandbox-runtime's settings
    Import { file: PathBuf },
    /// Try what a launch needs here, and print the fix for what fails
    Doctor {
        /// As JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// Remove this project's caches, and what killed launches left
    Clean(CleanOptions),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(hide = true)]
    Manual,
}

#[derive(Args)]
pub struct CleanOptions {
    /// Only show what would be removed
    #[arg(long, visible_alias = "dry-run")]
    pub print: bool,
    /// Every project's, not only this one's
    #[arg(long)]
    pub all: bool,
    /// Also the agents' conversations, and their logins inside
    #[arg(long)]
    pub history: bool,
}

#[derive(Args)]
pub struct AuditOptions {
    /// A family, an id, a part of an id or a glob
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// List the scenarios, and run nothing
    #[arg(long, conflicts_with_all = ["junit", "json", "html", "baseline", "strict"])]
    pub list: bool,
    /// Say what a scenario does and why, and run nothing
    #[arg(long, value_name = "ID", conflicts_with_all = ["filters", "list", "junit", "json", "html", "baseline", "strict"])]
    pub explain: Option<String>,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write a JSON report
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write an HTML report
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Leave out the checks of your real home and project
    #[arg(long)]
    pub no_live: bool,
    /// Also fail if a critical scenario is accepted or skipped
    #[arg(long)]
    pub strict: bool,
    /// Compare with an earlier JSON report, and fail if anything got worse
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Add the scenarios in a folder's .toml files
    #[arg(long, value_name = "DIR")]
    pub scenarios: Vec<PathBuf>,
    /// Audit another sandbox: put this command in front of the probe
    #[arg(long, value_name = "PREFIX")]
    pub wrap: Option<String>,
}

pub struct Request {
    /// The flags that came before the subcommand.
    pub flags: Flags,
    pub command: Command,
}

/// Parses the command line. If there is nothing more to do, returns the status to end with.
pub fn parse(words: Vec<OsString>) -> Result<Request, u8> {
    try_parse(&words).map_err(|mut error| {
        let quoted: Vec<_> = error.context().map(|(kind, value)| (kind, value.clone())).collect();
        for (kind, value) in quoted {
            if let ContextValue::String(text) = value {
                error.insert(kind, ContextValue::String(plain(&text)));
            }
        }
        let _ = error.print();
        // A launched command may exit 2 itself, so a launch that never began says 125.
        let mut commands = words.iter().skip(1).filter_map(|word| word.to_str()).filter(|word| {
            Command::has_subcommand(word) || agent::names().any(|name| name == *word)
        });
        match (error.use_stderr(), commands.next()) {
            (false, _) => 0,
            (true, Some(name))
                if Command::has_subcommand(name) && !["run", "shell"].contains(&name) =>
            {
                WRONG_USAGE
            }
            (true, _) => NOT_CONFINED,
        }
    })
}

fn try_parse(words: &[OsString]) -> clap::error::Result<Request> {
    // An agent is an external subcommand, so that all after its name stays its own, even `--`.
    let mut grammar = Command::augment_subcommands(Line::command())
        .subcommand_required(true)
        .arg_required_else_help(true)
        .allow_external_subcommands(true)
        .help_template(help_template());
    let matches = grammar.try_get_matches_from_mut(words)?;
    let flags = Flags::from_arg_matches(&matches)?;
    match matches.subcommand() {
        Some((name, rest)) if agent::names().any(|agent| agent == name) => {
            let arguments = rest.get_many("").into_iter().flatten().cloned().collect();
            Ok(Request { flags, command: Command::Agent { name: name.to_owned(), arguments } })
        }
        Some((name, _)) if !Command::has_subcommand(name) => {
            let name = plain(name);
            let advice =
                format!("`{name}` is no command of Blackwall's; try `blackwall run -- {name}`");
            Err(grammar.error(ErrorKind::InvalidSubcommand, advice))
        }
        _ => Ok(Request { flags, command: Command::from_arg_matches(&matches)? }),
    }
}

/// The grammar as it is described, with each agent as a subcommand.
fn described() -> clap::Command {
    let agents =
        agent::names().map(|name| clap::Command::new(name).about("Run this agent in the sandbox"));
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

fn help_template() -> String {
    let agents = agent::names().collect::<Vec<_>>().join("|");
    format!(
        "{{about}}\n\n{{usage-heading}} blackwall [POLICY] {agents} [the agent's own arguments]\n       \
         blackwall [POLICY] <COMMAND>\n\n{{all-args}}{{after-help}}"
    )
}
