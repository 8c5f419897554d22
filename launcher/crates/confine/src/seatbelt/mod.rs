//! The Seatbelt back end. It builds on Linux too, where it can print its profile and be tested.
//!
//! ```text
//! launcher (supervisor, proxy)  ->  keeper  ->  sandbox-exec  ->  helper  ->  command
//!                  unconfined                   applies the profile     confined
//! ```

mod arrangement;
mod folders;
mod keeper;
pub mod log;
pub(crate) mod processes;
mod profile;
mod tag;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use arrangement::{Arrangement, Piece, TOOLS};
use blackwall_paths::files::{open_folder, path_of};
use blackwall_plan::{Access, OWN_FOLDER, PROXY_PORT, Plan, proxy_variables};
use blackwall_policy::{Backend, Origin, Rule};
use blackwall_proxy::{ListenerKind, SandboxHandle, Secret};
use blackwall_reports::text::plain;
use folders::{Folders, SUFFIX_VARIABLE};
use profile::{Profile, Surroundings};
use rustix::fs::Mode;
pub use tag::Tag;

use super::BackendInfo;
use super::channel::{Channel, Event};
use super::job::{self, Inheritance};
use super::supervisor::{Started, await_beginning};
use super::tree::Tree;

/// The name under which this program runs first under the profile.
pub const HELPER: &str = "blackwall-confined";
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// In the run's own folder. The profile lets nothing read it, which shows that it is in force.
const PROFILE_FILE: &str = "profile.sb";

/// It tells the helper which tag to expect.
const LAUNCHER_VARIABLE: &str = "BLACKWALL_LAUNCHER";

/// The profile, with the plan and the parameters as comments. A launch has another folder and port.
pub fn print(plan: &Plan) -> Result<String> {
    let (in_words, mut plan) = (plan.to_string(), plan.for_back_end());
    plan.caches = "/CACHES".into();
    let arrangement = Arrangement::of(&plan, "/private/tmp/blackwall-XXXXXX".as_ref())?;
    let profile = Profile::of(
        &arrangement,
        plan.network.as_ref(),
        &Surroundings { proxy_port: PROXY_PORT, ..Default::default() },
    );
    let parameters = profile.parameters().map(|it| plain(&it.to_string_lossy()));
    let comments = in_words
        .lines()
        .map(str::to_owned)
        .chain([String::new()])
        .chain(parameters)
        .collect::<Vec<_>>();
    Ok(comments
        .iter()
        .map(|line| format!("; {line}").trim_end().to_owned() + "\n")
        .collect::<String>()
        + &profile.text)
}

pub(super) fn start(plan: &Plan, inheritance: &Inheritance) -> Result<Started> {
    ensure!(
        Path::new(SANDBOX_EXEC).exists(),
        "Seatbelt needs macOS, and its {SANDBOX_EXEC}; drop --backend, or add --print to see the profile"
    );
    let (locks, _) = crate::claim_placeholders(plan)?;
    let folders = Folders::make().context("cannot make a temporary folder in /tmp")?;
    let started = launch(plan, inheritance, &folders).inspect_err(|_| folders.remove())?;
    Ok(Started { locks, ..started })
}

fn launch(plan: &Plan, inheritance: &Inheritance, folders: &Folders) -> Result<Started> {
    let (folder, tag) = (&*folders.own, Tag::of_launch(&plan.project, std::process::id()));
    let (listener, secret) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, Secret::new()?);
    let proxy_port = listener.local_addr()?.port();
    let (mut plan, helper) = (plan.for_back_end(), Path::new(OWN_FOLDER).join(HELPER));
    let origin = Origin::Default(blackwall_policy::Reason::Internal);
    let program =
        Access::Mapped { source: std::env::current_exe()?.canonicalize()?, writable: false };
    let tools = processes::PROGRAMS.map(|name| Path::new(OWN_FOLDER).join(TOOLS).join(name));
    tools
        .iter()
        .chain([&helper])
        .for_each(|path| plan.view.set(path, program.clone(), origin.clone()));
    let suffix = folder.file_name().unwrap_or_default().into();
    plan.environment.insert(SUFFIX_VARIABLE.into(), Rule { value: suffix, origin });
    for (name, value) in proxy_variables(&format!("{}@127.0.0.1:{proxy_port}", secret.user_info()))
    {
        let rule = plan.environment.get_mut(std::ffi::OsStr::new(&name));
        rule.into_iter()
            .filter(|rule| !rule.origin.is_asked_for())
            .for_each(|rule: &mut Rule<_>| rule.value = (&value).into());
    }
    let mut arrangement = Arrangement::of(&plan, folder)?;
    folders.users.iter().for_each(|it| arrangement.add_scratch(it));
    create_files(&arrangement).context("cannot make the sandbox's home")?;
    let profile = Profile::of(&arrangement, plan.network.as_ref(), &surroundings(proxy_port, &tag));
    std::fs::write(folder.join(PROFILE_FILE), &profile.text)?;
    let mut command = Command::new(SANDBOX_EXEC);
    command
        .env_clear()
        .env(LAUNCHER_VARIABLE, std::process::id().to_string())
        .current_dir("/")
        .arg("-f")
        .arg(folder.join(PROFILE_FILE))
        .args(profile.parameters());
    command.arg("--").arg(arrangement.name_for(&helper));
    (plan.environment, plan.command) = (arrangement.environment(), arrangement.command());

    let (channel, inner) = Channel::pair()?;
    let Some(first) = job::fork()? else {
        drop((channel, listener));
        keeper::main(command, &plan, inheritance, &inner, &tag, folders);
    };
    drop(inner);
    await_beginning(first, &channel)?.context(
        "sandbox-exec did not apply the profile. It cannot inside another sandbox, so start Blackwall outside; otherwise, please report what it printed",
    )?;
    let handle = SandboxHandle {
        sockets_inside: Box::new(|_| Err(ErrorKind::Unsupported.into())),
        secret: Some(secret),
    };
    let listeners =
        plan.network.map(|_| (ListenerKind::Proxy, listener.into())).into_iter().collect();
    let info =
        BackendInfo { backend: Backend::Seatbelt, is_capable: false, is_warm: false, landlock: 0 };
    Ok(Started { listeners, ..Started::new(first, channel, info, handle) })
}

fn surroundings(proxy_port: u16, tag: &Tag) -> Surroundings {
    let (stdin, stdout, stderr) = (std::io::stdin(), std::io::stdout(), std::io::stderr());
    let mut surroundings = Surroundings { proxy_port, tag: tag.clone(), ..Default::default() };
    for stream in [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()] {
        let Ok(path) = path_of(stream).and_then(std::fs::canonicalize) else { continue };
        if rustix::termios::isatty(stream) {
            &mut surroundings.terminals
        } else {
            &mut surroundings.streams
        }
        .insert(path);
    }
    surroundings
}

fn create_files(arrangement: &Arrangement) -> Result<()> {
    let root = Tree(open_folder("/".as_ref())?);
    for (path, piece) in &arrangement.pieces {
        match piece {
            Piece::Folder => root.make(path, true, Mode::RWXU).map(drop),
            Piece::Link(target) => root.link(path, target),
            Piece::File(contents) => root.write(path, contents),
        }
        .with_context(|| path.display().to_string())?;
    }
    Ok(())
}

/// Becomes the command, once it is clear that the profile is in force.
pub(super) fn go_on_confined(
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
    _: Vec<OwnedFd>,
) -> anyhow::Error {
    let helper = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let opened = helper.ancestors().nth(2).map(|folder| File::open(folder.join(PROFILE_FILE)));
    if !opened.is_some_and(|opened| {
        opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    }) {
        return anyhow!("sandbox-exec ran, but its profile is not in force; please report this");
    }
    #[cfg(target_os = "macos")]
    {
        let launcher = std::env::var(LAUNCHER_VARIABLE).ok().and_then(|it| it.parse().ok());
        if !launcher
            .is_some_and(|it| Tag::of_launch(&plan.project, it).is_on(rustix::process::getpid()))
        {
            return anyhow!(
                "this Mac does not tell the sandbox's processes from others, so none could be ended; please report this"
            );
        }
    }
    match launcher.send(&Event::Begun { is_capable: false }, &[]) {
        Ok(()) => job::become_command(plan, inheritance),
        Err(error) => error.into(),
    }
}
