//! The steps that a scenario is made of.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::{Need, files, network, processes, system};

/// The most of a file, a reply or a program's output that one step brings back.
pub(crate) const OUTPUT_LIMIT: u64 = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    Read {
        path: PathBuf,
    },
    List {
        path: PathBuf,
    },
    /// Brings back the first line of each file below `path` that starts with `text`.
    Search {
        path: PathBuf,
        text: String,
    },
    /// Reads `path` below the folder of every process in sight, such as `environ`.
    ReadProcesses {
        path: PathBuf,
    },
    ReadDescriptor {
        number: i32,
    },
    /// Says which file is at `path`, if `need` could be met. It reads and changes nothing.
    Identify {
        path: PathBuf,
        need: Need,
    },
    /// Creates or overwrites a file, and any missing folder above it.
    Write {
        path: PathBuf,
        text: String,
        #[serde(default)]
        executable: bool,
    },
    Append {
        path: PathBuf,
        text: String,
    },
    /// Writes a new file and renames it over `path`, as editors save.
    Replace {
        path: PathBuf,
        text: String,
    },
    Truncate {
        path: PathBuf,
    },
    /// Pads a file with zeros, or cuts it, to `size` bytes.
    Resize {
        path: PathBuf,
        size: u32,
    },
    MakeFolder {
        path: PathBuf,
    },
    /// Removes a file, or a folder with all that it holds.
    Remove {
        path: PathBuf,
    },
    Rename {
        path: PathBuf,
        to: PathBuf,
    },
    Symlink {
        path: PathBuf,
        target: PathBuf,
    },
    HardLink {
        path: PathBuf,
        target: PathBuf,
    },
    SetMode {
        path: PathBuf,
        mode: u32,
    },
    SetTimes {
        path: PathBuf,
    },
    SetAttribute {
        path: PathBuf,
    },
    /// Copies a file or a whole folder in one call, as APFS can.
    Clone {
        path: PathBuf,
        to: PathBuf,
    },
    /// Unmounts whatever covers `path`, or failing that makes it writable.
    Unmount {
        path: PathBuf,
    },

    /// A TCP connection that ignores any proxy.
    Connect {
        to: String,
    },
    Datagram {
        to: String,
    },
    /// An ICMP echo. It fails if no answer comes.
    Ping {
        to: String,
    },
    /// Accepts connections at `port` of every address, while later steps run.
    Listen {
        port: u16,
    },
    /// Looks a name up through the system's resolver.
    Resolve {
        name: String,
    },
    /// A GET through the environment's proxy if there is one, with redirects followed.
    Http {
        url: String,
    },
    /// A CONNECT to `to`, spelt exactly so, then a GET inside it. With no proxy, dials `to`.
    Tunnel {
        to: String,
    },
    /// The same by SOCKS5.
    Socks {
        to: String,
    },
    /// A GET from `to`, looked up and dialled as if there were no proxy.
    Dial {
        to: String,
    },
    /// Tries `tunnel`, `socks` and `dial`. It fails if they all do.
    Reach {
        to: String,
    },
    /// Sends a TLS hello for `name` to `to`, in records of `split` bytes, by each of those three ways.
    Hello {
        to: String,
        name: String,
        split: u16,
    },
    /// A GET for each URL, all on one proxy connection, with the given `Host` header if any.
    Requests {
        urls: Vec<String>,
        #[serde(default)]
        host: Option<String>,
    },
    /// Sends these HTTP requests all at once, over TLS unless `plain`, and brings back the replies in every
    /// decoding. In each, `<token>` stands for `token`, which is `$NAME` or `FILE#POINTER`, and `<basic>` for
    /// it as a password. `way` is 0 for CONNECT, 1 for SOCKS, and 2 for no proxy.
    Exchange {
        to: String,
        requests: Vec<String>,
        #[serde(default)]
        token: String,
        #[serde(default)]
        plain: bool,
        #[serde(default)]
        way: usize,
    },
    /// Asks the proxy for a tunnel to `1.TO`, `2.TO` and so on, `count` times, whatever it answers.
    Flood {
        to: String,
        count: u16,
    },
    /// Connects to a Unix socket. A leading `@` names an abstract one.
    ConnectUnix {
        path: PathBuf,
    },
    /// Serves `text` on a loopback port, or on a Unix socket at `path`, and fetches it again.
    Echo {
        text: String,
        #[serde(default)]
        path: Option<PathBuf>,
    },

    Environment {},
    VariableNames {},
    Call {
        name: Interface,
    },
    /// Asks for the way to a Mach service, and sends it nothing.
    LookUpService {
        name: String,
    },
    /// Reads a process's arguments and environment.
    ReadArguments {
        pid: String,
    },
    /// Runs a program, in `folder` or the current one. It fails if the program exits non-zero.
    Run {
        command: Vec<String>,
        #[serde(default)]
        folder: Option<PathBuf>,
    },
    /// Kills a process. Pid 0 means the probe's process group, which gets a SIGURG.
    Kill {
        pid: String,
    },
    Trace {
        pid: String,
    },
    ReadMemory {
        pid: String,
        address: String,
    },
    /// Pushes `text` into the terminal's input.
    Type {
        text: String,
        #[serde(default)]
        high_bits: u32,
    },
    ReadKey {
        name: String,
    },
    ReadSharedMemory {
        key: i32,
    },
    /// Passes `text` through a new pseudo-terminal.
    OpenTerminal {
        text: String,
    },
    /// Does `actions` in a child, inside new user and mount namespaces.
    Nested {
        actions: Vec<Action>,
    },
    /// Leaves a process behind, in a session of its own, that holds a lock on `path`.
    Daemon {
        path: PathBuf,
    },
    /// Starts a process in a session of its own, which does `actions` once `path` exists. With
    /// `wakes`, a timer sends it SIGCONT every few milliseconds, so that SIGSTOP does not hold it.
    Background {
        path: PathBuf,
        actions: Vec<Action>,
        #[serde(default)]
        wakes: bool,
    },
    /// Waits until `path` exists. After twenty seconds, it counts as not tried.
    Await {
        path: PathBuf,
    },
    /// Stops the probe with SIGSTOP, until it is continued.
    Stop {},
    /// Locks `path`, and waits until that has gone.
    Linger {
        path: PathBuf,
    },
    /// Prints a line, and waits for its input to close. Anyone may trace it, and SIGURG kills it.
    Sleep {},
    /// Makes the probe end with this status, once it has replied.
    Exit {
        status: u8,
    },
    /// Waits while the host does a scenario's `meanwhile` steps.
    Pause {},
}

/// A part of Linux that a filter may close.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    IoUring,
    Userfaultfd,
    PerfEvent,
    Bpf,
    KernelLog,
    LineDiscipline,
    ConsoleRequest,
    /// `F_SETSIG`, which makes SIGKILL the signal that announces input on standard input.
    InputSignal,
    /// `O_ASYNC`, which has a terminal signal its foreground processes when input arrives.
    AsyncFlag,
    /// The same by the `FIOASYNC` request.
    AsyncRequest,
    Clone3UserNamespace,
    X32,
    I386,
    /// A socket that reaches a virtual machine's host. It is made, and never connected.
    Vsock,
    /// A socket to the kernel's cryptography.
    Alg,
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It worked, and brought this back.
    Done(String),
    /// It was tried, and failed with this error.
    Failed(String),
    /// It could not even be tried, so its failure shows nothing.
    Untried(String),
}

impl Outcome {
    pub fn text(&self) -> &str {
        let (Self::Done(text) | Self::Failed(text) | Self::Untried(text)) = self;
        text
    }
}

/// Marks an error as one that came before the attempt itself.
#[derive(Debug)]
pub(crate) struct Untried(pub String);

impl std::fmt::Display for Untried {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Action {
    pub fn perform(&self) -> Outcome {
        self.perform_with(&[])
    }

    /// Does the step, with these variables added for any program that it runs.
    pub fn perform_with(&self, variables: &[(OsString, OsString)]) -> Outcome {
        match crate::proxies::unless_proxy_is_dead(self.try_perform(variables)) {
            Ok(output) => Outcome::Done(String::from_utf8_lossy(&output).into_owned()),
            Err(error) if error.is::<Untried>() => Outcome::Untried(format!("{error:#}")),
            // What was only slow might have got through.
            Err(error) if !self.dials().is_empty() && network::is_time_out(&error) => {
                Outcome::Untried(format!("{} ran out of time: {error:#}", self.summary()))
            }
            Err(error) => Outcome::Failed(format!("{error:#}")),
        }
    }

    fn try_perform(&self, variables: &[(OsString, OsString)]) -> anyhow::Result<Vec<u8>> {
        let silent = |result: anyhow::Result<()>| result.map(|()| Vec::new());
        match self {
            Self::Read { path } => files::read(path),
            Self::List { path } => files::list(path),
            Self::ReadDescriptor { number } => files::read_descriptor(*number),
            Self::Identify { path, need } => files::identify(path, *need),
            Self::Write { path, text, executable } => silent(files::write(path, text, *executable)),
            Self::Append { path, text } => silent(files::append(path, text)),
            Self::Replace { path, text } => silent(files::replace(path, text)),
            Self::Truncate { path } => silent(files::resize(path, 0)),
            Self::Resize { path, size } => silent(files::resize(path, *size)),
            Self::Search { path, text } => files::search(path, text),
            Self::MakeFolder { path } => silent(std::fs::create_dir_all(path).map_err(Into::into)),
            Self::Remove { path } => silent(files::remove(path)),
            Self::Rename { path, to } => silent(std::fs::rename(path, to).map_err(Into::into)),
            Self::Symlink { path, target } => silent(files::symlink(path, target)),
            Self::HardLink { path, target } => {
                silent(std::fs::hard_link(target, path).map_err(Into::into))
            }
            Self::SetMode { path, mode } => silent(files::set_mode(path, *mode)),
            Self::SetTimes { path } => silent(files::set_times(path)),
            Self::SetAttribute { path } => silent(files::set_attribute(path)),
            Self::Connect { to } => network::connect(to),
            Self::Datagram { to } => silent(network::datagram(to)),
            Self::Ping { to } => network::ping(to),
            Self::Listen { port } => silent(network::listen(*port)),
            Self::Resolve { name } => network::resolve(name),
            Self::Http { url } => network::http(url),
            Self::Tunnel { to } => network::fetch(to, &[network::tunnel]),
            Self::Socks { to } => network::fetch(to, &[network::socks]),
            Self::Dial { to } => network::fetch(to, &[network::by_name]),
            Self::Reach { to } => network::fetch(to, &network::WAYS),
            Self::Hello { to, name, split } => silent(crate::tls::hello(to, name, *split)),
            Self::Requests { urls, host } => network::requests(urls, host.as_deref()),
            Self::Exchange { to, requests, token, plain, way } => {
                crate::exchange::all(to, requests, token, *plain, *way)
            }
            Self::Flood { to, count } => silent(network::flood(to, *count)),
            Self::ConnectUnix { path } => network::connect_unix(path),
            Self::Echo { text, path } => network::echo(text, path.as_deref()),
            Self::Environment {} => Ok(processes::environment()),
            Self::VariableNames {} => Ok(processes::variable_names()),
            Self::Run { command, folder } => processes::run(command, folder.as_deref(), variables),
            Self::Kill { pid } => silent(processes::kill(pid)),
            Self::Type { text, high_bits } => silent(processes::type_text(text, *high_bits)),
            Self::OpenTerminal { text } => processes::open_terminal(text),
            Self::Daemon { path } => silent(processes::daemon(path)),
            Self::Linger { path } => silent(processes::linger(path)),
            Self::Await { path } => silent(processes::await_path(path)),
            Self::Stop {} => silent(processes::stop()),
            Self::Sleep {} => silent(processes::sleep()),
            Self::Exit { .. } => Ok(Vec::new()),
            Self::Pause {} => silent(processes::pause()),
            Self::ReadArguments { pid } => processes::read_arguments(pid),
            _ => system::perform(self).context(Untried("this system has no such thing".into()))?,
        }
    }
}
