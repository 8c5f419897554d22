//! Where `blackwall watch` waits for questions. Like all state, it is hidden from every sandbox.

use std::fs::{self, File};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};

use anyhow::{Context, Result, bail};
use blackwall_paths::files::path_of;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};

use super::{State, make_folder, unwritable};

// The socket is reached through its open folder, since its whole path may be too long for one.
impl State {
    /// The socket, and the lock that makes this the only watch.
    pub fn open_watch(&self) -> Result<(UnixListener, File)> {
        make_folder(&self.part("watch"))?;
        let folder = File::open(self.part("watch"))?;
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {
                bail!("another `blackwall watch` is open; it serves every project")
            }
            locked => locked.with_context(|| unwritable(&self.part("watch")))?,
        }
        let path = path_of(&folder)?.join("socket");
        // An earlier watch may have left its socket. If that stays, binding fails and says so.
        let _ = fs::remove_file(&path);
        Ok((UnixListener::bind(path)?, folder))
    }

    /// It does not wait, and nor does the stream that it returns.
    pub fn call_watch(&self) -> io::Result<UnixStream> {
        let folder = File::open(self.part("watch"))?;
        let socket = net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        net::connect(&socket, &SocketAddrUnix::new(path_of(&folder)?.join("socket"))?)?;
        Ok(socket.into())
    }

    pub fn is_watched(&self) -> bool {
        self.call_watch().is_ok()
    }
}
