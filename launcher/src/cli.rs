//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use blackwall_reports::text::plain;
use clap::builder::PossibleValuesParser;
use clap::error::{ContextValue, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::agent;
use crate::message::{NOT_CONFINED, WRONG_USAGE_OF_AUDIT};
use crate::policy::{HostPattern, Network};

const EXAMPLES: &str = "\
Examples:
  blackwall claude                            Claude Code, confined to this folder
  blackwall --allow-host crates.io codex      Codex, with one more host
  blackwall -r ../library run -- make test    any command, with one more folder
  blackwall audit --junit audit.xml           try to escape, and report";

/// Confine a coding agent to one project, and prove that the sandbox holds.
#[derive(Parser)]
#[command(name = "blackwall", version, after_help = EXAMPLES, disable_help_subcommand = true)]
struct Line {
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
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

#[derive(Args, Default)]
#[command(next_help_heading = "Policy")]
pub struct Flags {
    /// Make a path readable
    #[arg(short, value_name = "PATH", allow_hyphen_values = true)]
    pub read: Vec<PathBuf>,
    /// Make a path writable
    #[arg(short, value_name = "PATH", allow_hyphen_values = true)]
    pub write: Vec<PathBuf>,
    /// Hide a path, even inside a grant
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    pub deny: Vec<PathBuf>,
    /// Pass or set one variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Allow a host; *.x.org covers subdomains, and no port means 80 and 443
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostPattern>,
    /// Make one port of the host's loopback reachable
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub host_port: Vec<u16>,
    /// How much network there is [default: filtered]
    #[arg(long, value_name = "MODE")]
    pub net: Option<Network>,
    /// Use an agent's plan
    #[arg(long = "as", value_name = "AGENT", value_parser = PossibleValuesParser::new(agent::names()))]
    pub agent: Option<String>,
    /// Show the plan, and run nothing
    #[arg(long)]
    pub print: bool,
    /// Print only errors and warnings
    #[arg(short)]
    pub quiet: bool,
}

impl Flags {
    /// Adds the flags that came after the subcommand.
    pub fn and(mut self, later: Self) -> Self {
        self.read.extend(later.read);
        self.write.extend(later.write);
        self.deny.extend(later.deny);
        self.env.extend(later.env);
        self.allow_host.extend(later.allow_host);
        self.host_port.extend(later.host_port);
        self.net = self.net.max(later.net);
        self.agent = later.agent.or(self.agent);
        self.print |= later.print;
        self.quiet |= later.quiet;
        self
    }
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
            (true, Some("audit")) => WRONG_USAGE_OF_AUDIT,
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

fn help_template() -> String {
    let agents = agent::names().collect::<Vec<_>>().join("|");
    format!(
        "{{about}}\n\n{{usage-heading}} blackwall [POLICY] {agents} [the agent's own arguments]\n       \
         blackwall [POLICY] <COMMAND>\n\n{{all-args}}{{after-help}}"
    )
}
