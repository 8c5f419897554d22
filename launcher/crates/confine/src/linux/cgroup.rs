//! Control groups of a sandbox's own, where the user may make them.
//!
//! The launcher joins them before it forks, and leaves at once. The sandbox cannot leave, since its
//! `/sys` is read-only.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_policy::Resource;
use rustix::fs::Access;

const PREFIX: &str = "blackwall-";
/// The launcher, bubblewrap and the init.
const HELPERS_AT_MOST: u64 = 3;
/// A group beside the launcher's must not lift the limits that someone has set on that.
const INHERITED: [&str; 5] =
    ["memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max"];

#[derive(Default)]
pub struct Groups(Vec<Group>);

struct Group {
    folder: PathBuf,
    /// The launcher's own group in the same hierarchy.
    origin: PathBuf,
    processes: Option<u64>,
}

impl Groups {
    /// Returns false if no group can enforce it.
    pub fn limit(&mut self, resource: Resource, amount: u64) -> bool {
        let controller = if resource == Resource::Memory { "memory" } else { "pids" };
        let Some(group) =
            places(controller).and_then(|(origin, parent)| self.group(origin, &parent).ok())
        else {
            return false;
        };
        match resource {
            Resource::Memory => group.limit_memory(amount).is_ok(),
            _ => {
                group.processes = Some(amount);
                group.lower("pids.max", amount + HELPERS_AT_MOST).is_ok()
            }
        }
    }

    fn group(&mut self, origin: PathBuf, parent: &Path) -> io::Result<&mut Group> {
        if let Some(index) = self.0.iter().position(|it| it.origin == origin) {
            return Ok(&mut self.0[index]);
        }
        for folder in [&origin, parent] {
            rustix::fs::access(folder.join("cgroup.procs"), Access::WRITE_OK)?;
        }
        remove_abandoned(parent);
        let folder = parent.join(format!("{PREFIX}{}", std::process::id()));
        fs::create_dir(&folder)?;
        let group = Group { folder, origin, processes: None };
        for name in INHERITED.iter().filter(|_| group.origin != parent) {
            if let Ok(value) = fs::read(group.origin.join(name)) {
                fs::write(group.folder.join(name), value)?;
            }
        }
        Ok(self.0.push_mut(group))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn join(&self) -> Result<()> {
        self.0.iter().try_for_each(|group| move_to(&group.folder))
    }

    /// `helpers` is how many of Blackwall's own processes stay.
    pub fn leave(&self, helpers: u64) -> Result<()> {
        self.0.iter().try_for_each(|group| {
            move_to(&group.origin)?;
            Ok(group.processes.map_or(Ok(()), |it| group.lower("pids.max", it + helpers))?)
        })
    }

    /// What to tell the user of the limits that were met.
    pub fn reports(&self) -> Vec<String> {
        let happened = |file: &str, event: &str| {
            let texts =
                self.0.iter().filter_map(|it| fs::read_to_string(it.folder.join(file)).ok());
            texts.into_iter().any(|text| {
                text.lines().any(|it| it.strip_prefix(event).is_some_and(|it| it != "0"))
            })
        };
        let memory =
            happened("memory.events", "oom_kill ") || happened("memory.oom_control", "oom_kill ");
        let reports = [
            (memory, "the sandbox reached --max-memory, so the kernel ended a process in it"),
            (
                happened("pids.events", "max "),
                "the sandbox reached --max-processes, so some could not start",
            ),
        ];
        reports.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect()
    }
}

impl Group {
    fn lower(&self, name: &str, amount: u64) -> io::Result<()> {
        let file = self.folder.join(name);
        let now = fs::read_to_string(&file)?.trim().parse().unwrap_or(u64::MAX);
        fs::write(file, amount.min(now).to_string())
    }

    /// Swap counts too. A kernel that does not account for it has no such file.
    fn limit_memory(&self, bytes: u64) -> io::Result<()> {
        let ([memory, swap], with_swap) = match self.folder.join("memory.max").exists() {
            true => (["memory.max", "memory.swap.max"], 0),
            false => (["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"], bytes),
        };
        self.lower(memory, bytes)?;
        if self.folder.join(swap).exists() { self.lower(swap, with_swap) } else { Ok(()) }
    }
}

impl Drop for Group {
    /// If it is still in use, the next launch with a limit removes it.
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}

fn move_to(group: &Path) -> Result<()> {
    fs::write(group.join("cgroup.procs"), "0")
        .with_context(|| format!("cannot join the control group {}", group.display()))
}

/// The launcher's own group for a controller, and the one in which a new group would have that.
fn places(controller: &str) -> Option<(PathBuf, PathBuf)> {
    let (top, list) = (Path::new("/sys/fs/cgroup"), fs::read_to_string("/proc/self/cgroup").ok()?);
    let lines = list.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let own = |names: &str| {
        let (_, path) = lines.clone().find(|it| it.0 == names && !it.1.contains("/.."))?;
        Some(top.join(names).join(path.trim_start_matches('/')))
    };
    // In version 1 each controller has a hierarchy.
    if let Some(own) = own(controller) {
        return Some((own.clone(), own));
    }
    // In version 2, only the root can both hold processes and pass a controller down.
    let own = own("")?;
    let passes_down = |group: &&Path| {
        let names = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        names.split_whitespace().any(|it| it == controller)
    };
    let parent = own.ancestors().take(2).find(passes_down)?.to_owned();
    Some((own, parent))
}

/// A group that holds a process cannot be removed.
fn remove_abandoned(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let id = name.to_str().and_then(|it| it.strip_prefix(PREFIX)?.parse::<u32>().ok());
        if id.is_some_and(|id| {
            id == std::process::id() || !Path::new(&format!("/proc/{id}")).exists()
        }) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
