//! The command line.

mod audit;
mod described;
mod flags;

use std::ffi::OsString;
use std::path::PathBuf;

pub use audit::{AuditOptions, ExploreOptions, OutputOptions, TargetOptions};
use blackwall_messages::{NOT_CONFINED, WRONG_USAGE};
use blackwall_policy::agent;
use blackwall_reports::text::plain;
use clap::error::{ContextValue, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
pub use described::{completions, manual};
pub use flags::Flags;

const EXAMPLES: &str = "\
Examples:
  blackwall claude                            Claude Code, confined to this folder
  blackwall --allow-host crates.io codex      Codex, with one more host
  blackwall -r ../library run -- make test    any command, with one more folder
  blackwall allow --git commit                let it commit here, from now on
  blackwall why ~/.npmrc                      what a sandbox sees there, and why
  blackwall import .claude/settings.json      a config from Claude Code's sandbox settings
  blackwall audit --html audit.html           try to escape, and report
  blackwall audit --agent claude              what your Claude Code settings really stop";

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
        options: Box<AuditOptions>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Render saved JSON reports again; several make one table
    Report {
        #[arg(required = true, value_name = "REPORT")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        outputs: OutputOptions,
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
        hosts: Vec<blackwall_policy::HostPattern>,
        /// Forget what was saved before; saved hosts close at once in running sandboxes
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
        /// Another file that a launch has left out, such as an .npmrc that a sandbox could have written
        file: Option<PathBuf>,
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
        Some((name, rest))
            if !Command::has_subcommand(name) && agent::names().any(|it| it == name) =>
        {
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

fn help_template() -> String {
    let agents = agent::names().collect::<Vec<_>>().join("|");
    format!(
        "{{about}}\n\n{{usage-heading}} blackwall [POLICY] {agents} [the agent's own arguments]\n       \
         blackwall [POLICY] <COMMAND>\n\n{{all-args}}{{after-help}}"
    )
}
