//! The command line.

mod audit;
mod changes;
mod described;
mod flags;
mod mistakes;

use std::ffi::OsString;
use std::path::PathBuf;

pub use audit::{AuditOptions, ExploreOptions, OutputOptions, TargetOptions};
use blackwall_messages::{NOT_CONFINED, WRONG_USAGE};
use blackwall_policy::agent;
use blackwall_reports::text::plain;
pub use changes::{DiffOptions, Selection};
use clap::error::{ContextValue, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
pub use described::{completions, manual};
pub use flags::Flags;

const EXAMPLES: &str = "\
Examples:
  blackwall claude                            Claude Code, confined to this folder
  blackwall diff                              what that run changed
  blackwall undo                              take it back
  blackwall --draft claude                    the same, on a copy of the project, until apply
  blackwall --allow-host crates.io codex      Codex, with one more host
  blackwall -r ../library run -- make test    any command, with one more folder
  blackwall allow --git commit                let it commit here, from now on
  blackwall exec                              a shell in the sandbox that runs here
  blackwall why ~/.npmrc                      what a sandbox sees there, and why
  blackwall import .claude/settings.json      a config from Claude Code's sandbox settings
  blackwall audit --html audit.html           try to escape, and report
  blackwall audit --agent claude              what your Claude Code settings really stop";

/// Confine a coding agent to one project, and prove that the sandbox holds.
#[derive(Parser)]
#[command(name = "blackwall", version, after_help = EXAMPLES, disable_help_subcommand = true)]
struct Line {
    #[command(flatten)]
    flags: LaunchFlags,
}

#[derive(Args)]
pub struct LaunchFlags {
    #[command(flatten)]
    flags: Flags,
    /// With --print, show the plan as JSON
    #[arg(long)]
    json: bool,
}

impl From<LaunchFlags> for Flags {
    fn from(LaunchFlags { mut flags, json }: LaunchFlags) -> Self {
        flags.json = json;
        flags
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    #[command(skip)]
    Agent { name: String, arguments: Vec<OsString> },
    /// Try every escape on decoys, and report
    Audit {
        #[command(flatten)]
        options: Box<AuditOptions>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Show what the last run changed, as a patch
    Diff(DiffOptions),
    /// Take back what the last run changed, apart from what you have changed since
    Undo(Selection),
    /// Bring over a draft, or changes that are held in sealed folders
    Apply(Selection),
    /// Drop a draft, or changes that are held
    Discard(Selection),
    /// List this project's runs
    Runs {
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Run a command in the sandbox
    Run {
        #[command(flatten)]
        flags: LaunchFlags,
        /// The command and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
    /// Start your shell in the sandbox
    Shell {
        #[command(flatten)]
        flags: LaunchFlags,
    },
    /// List the running sandboxes
    Status {
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Start your shell, or a command, in a running sandbox
    Exec {
        /// The sandbox, as `status` lists it [default: the one in this project]
        #[arg(long, value_name = "ID")]
        id: Option<u32>,
        /// The command and its arguments
        #[arg(trailing_var_arg = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
    /// Render saved JSON reports again; several make one table
    Report {
        #[arg(required = true, value_name = "REPORT")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        outputs: OutputOptions,
    },
    /// Say whether a path, a host, a port, a program or a variable gets in, and by which rule
    Why {
        /// Write a file that looks like a host as ./NAME, and quote a variable: '$NAME'
        #[arg(value_name = "PATH|HOST[:PORT]|PORT|PROGRAM|$VAR")]
        subject: OsString,
        #[command(flatten)]
        flags: Flags,
    },
    /// Save grants for this project; hosts and ports count at once. With none, show them
    Allow {
        #[arg(value_name = "HOST")]
        hosts: Vec<String>,
        /// Forget what was saved before; saved hosts close at once in running sandboxes
        #[arg(long)]
        reset: bool,
        /// Take these out of what is saved
        #[arg(long, conflicts_with = "reset")]
        remove: bool,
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
    Import {
        file: PathBuf,
        /// Print a ceiling instead, made from managed settings
        #[arg(long)]
        ceiling: bool,
    },
    /// Compare policies
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Try what a launch needs here, and print the fix for what fails
    Doctor {
        /// As JSON
        #[arg(long)]
        json: bool,
        /// Also run the audit, and gather what a bug report needs in one file, with no secrets
        #[arg(long, value_name = "FILE")]
        bundle: Option<PathBuf>,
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

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Say how a config file widens or narrows an older one; exits with 1 if it is wider
    Diff { old: PathBuf, new: PathBuf },
}

#[derive(Args)]
pub struct CleanOptions {
    /// Only show what would be removed
    #[arg(long, visible_alias = "dry-run")]
    pub print: bool,
    /// Every project's, not only this one's
    #[arg(long)]
    pub all: bool,
    /// Also snapshots, drafts, the agents' conversations and logins, and the private home
    #[arg(long)]
    pub history: bool,
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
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
                if Command::has_subcommand(name) && !["run", "shell", "exec"].contains(&name) =>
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
    let matches = match grammar.try_get_matches_from_mut(words) {
        Ok(matches) => matches,
        Err(error) => {
            return Err(mistakes::shell_with_command(words)
                .map_or(error, |it| grammar.error(ErrorKind::UnknownArgument, it)));
        }
    };
    let flags = LaunchFlags::from_arg_matches(&matches)?.into();
    let rest_of = |rest: &clap::ArgMatches| -> Vec<OsString> {
        rest.get_many("").into_iter().flatten().cloned().collect()
    };
    match matches.subcommand() {
        Some((name, rest))
            if !Command::has_subcommand(name) && agent::names().any(|it| it == name) =>
        {
            let arguments = rest_of(rest);
            if let Some(advice) = mistakes::flag_after_agent(words, name, &arguments) {
                return Err(grammar.error(ErrorKind::UnknownArgument, advice));
            }
            Ok(Request { flags, command: Command::Agent { name: name.to_owned(), arguments } })
        }
        Some(("help", rest)) => {
            let topic = rest_of(rest).into_iter().take(1);
            let topic = topic.filter(|it| it.to_str().is_some_and(Command::has_subcommand));
            try_parse(
                &["blackwall".into()]
                    .into_iter()
                    .chain(topic)
                    .chain(["--help".into()])
                    .collect::<Vec<_>>(),
            )
        }
        Some((name, rest)) if !Command::has_subcommand(name) => {
            let known: Vec<_> =
                grammar.get_subcommands().map(|it| it.get_name().to_owned()).collect();
            let advice = mistakes::unknown_command(words, name, rest_of(rest).len(), &known);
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
