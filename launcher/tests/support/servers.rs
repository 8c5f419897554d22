//! Stand-ins for servers on the internet, inside a network that [`super::network`] has sealed.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Scratch, eventually, kernel};

/// Where the files that cover the system's are kept. A private file system is mounted there.
const COVERS: &str = env!("CARGO_TARGET_TMPDIR");

/// The address of the name with this number. It looks public, and leads back into this network.
pub fn address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 3, number)
}

/// Gives the names the numbers from 1 on, and adds `more` lines to /etc/hosts.
pub fn prepare(names: &[&str], more: &str) {
    kernel::route_home(address(0).into(), 24);
    std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").unwrap();
    kernel::mount(None, COVERS);
    let lines: String =
        (1..).zip(names).map(|(number, name)| format!("{} {name}\n", address(number))).collect();
    cover("/etc/hosts", &format!("127.0.0.1 localhost\n{more}{lines}"));
}

pub fn cover(path: &str, text: &str) {
    let file = Path::new(COVERS).join(path.replace('/', "-"));
    // The file stays, since a mount of a removed one cannot be mounted on.
    std::fs::write(&file, text).unwrap();
    kernel::mount(Some(&file), path);
}

/// A server's process, which is ended when this is dropped.
pub struct Server(Child);

impl Server {
    pub fn start(command: &mut Command, at: impl Into<SocketAddr>) -> Self {
        let (server, at) =
            (Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()), at.into());
        eventually("the server listened", || TcpStream::connect(at).is_ok());
        server
    }

    /// TLS for `name` in front of `plain`, from an authority whose certificate is `~/ca.pem`.
    pub fn tls(scratch: &Scratch, number: u8, name: &str, plain: &str) -> Self {
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        scratch.on_host(&format!(
            "cd && ([ -e ca.key ] || {new} -subj /CN=authority -keyout ca.key -out ca.pem) && {new} -CA ca.pem -CAkey ca.key -subj /CN=server \
             -addext subjectAltName=DNS:{name} -addext basicConstraints=CA:FALSE -keyout tls.key -out tls.pem"
        )).success();
        let listen = format!(
            "OPENSSL-LISTEN:443,bind={},fork,reuseaddr,cert=tls.pem,key=tls.key,verify=0",
            address(number)
        );
        Self::start(
            scratch
                .command("socat")
                .current_dir(&scratch.home)
                .args([listen, format!("TCP:{plain}")]),
            (address(number), 443),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}
