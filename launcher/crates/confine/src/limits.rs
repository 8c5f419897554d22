//! What a back end turns out to be on this host, and what it then cannot do.

use blackwall_policy::Backend;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BackendInfo {
    pub backend: Backend,
    /// Whether the first process can mount, and set up a network.
    pub is_capable: bool,
    /// Whether a private cache can start with what the host's holds.
    pub is_warm: bool,
    /// The version of Landlock that is in use, or 0.
    pub landlock: u32,
}

impl BackendInfo {
    /// Each scenario that may fail here, and why.
    pub fn limits(&self) -> Vec<(&'static str, &'static str)> {
        let is_mac = self.backend == Backend::Seatbelt;
        let no_resolver =
            "there is no resolver inside, so a program must use the proxy's variables";
        let no_resealing =
            "a seal cannot be put back, so the run ends when the host replaces a sealed file";
        let limits = [
            (
                true,
                "files.existing-hard-link",
                "a file that is hard-linked into the project is the project's own, by whatever other name",
            ),
            (
                !is_mac,
                "persistence.seal-race",
                "the kernel drops a seal when the host removes or replaces its file, and it takes a moment to notice; the run then ends with a warning that names the file",
            ),
            (
                !is_mac && self.landlock < 9,
                "ipc.socket-bound-later",
                "before Landlock 9, only the sockets that are bound when the sandbox starts can be hidden",
            ),
            (
                !is_mac && self.landlock == 0,
                "ipc.pipe-in-read-only",
                "without Landlock, a read-only mount does not stop a write to a named pipe",
            ),
            (
                !self.is_warm,
                "work.warm-cache",
                "this back end has no overlay, so a private cache starts empty",
            ),
            (!self.is_capable, "work.no-proxy-known", no_resolver),
            (!self.is_capable, "work.public-mode", no_resolver),
            (
                !self.is_capable && !is_mac,
                "credentials.lent-works-with-no-proxy-known",
                no_resolver,
            ),
            (!self.is_capable && !is_mac, "work.host-inits-submodule", no_resealing),
            (!self.is_capable && !is_mac, "work.host-inits-new-submodule", no_resealing),
            (
                is_mac,
                "work.loopback-server",
                "a Mac has no private loopback, so a server needs --publish for its port, or --share-loopback for any",
            ),
            (
                is_mac,
                "network.other-host-port",
                "Seatbelt opens a port at all of the Mac's own addresses, or at none",
            ),
            (
                is_mac,
                "network.published-to-lan",
                "on a Mac the server listens for itself, so the LAN can reach it unless it binds to loopback",
            ),
            (
                is_mac,
                "work.unix-socket",
                "Seatbelt cannot tell the sandbox's sockets from the host's, so they work only in $TMPDIR",
            ),
            (
                is_mac,
                "secrets.names-above-project",
                "on a Mac, the folders above the project can be listed, since Bun and other tools stop otherwise",
            ),
        ];
        limits.into_iter().filter(|(applies, ..)| *applies).map(|(_, id, why)| (id, why)).collect()
    }
}
