//! Many connections, slow ones, and too many.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Stdio;

use sha2::{Digest, Sha256};

use crate::PORT;
use crate::support::{Scratch, eventually};

pub const TASK: &str = "BLACKWALL_TEST_CLIENT";
/// How many connections are made in sequence.
const COUNT: &str = "BLACKWALL_TEST_CONNECTIONS";

/// Runs a task inside. Each time that it prints a line, `look` gets the launcher's process id.
fn inside(task: &str, mut look: impl FnMut(u32)) -> String {
    let (scratch, client) = (Scratch::new(), std::env::current_exe().unwrap());
    let flags = [
        "--allow-host",
        &format!("echo.example:{PORT}"),
        "--allow-host",
        &format!("echo.example:{}", PORT + 1),
        "--env",
        &format!("{TASK}={task}"),
        "--env",
        COUNT,
        "run",
    ];
    let mut command = scratch.blackwall(&flags);
    command.envs(std::env::var(COUNT).map(|count| (COUNT, count)));
    let mut child = command
        .arg(client)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    for _ in BufReader::new(child.stdout.take().unwrap()).lines() {
        look(child.id());
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
    }
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn many() {
    // Each closed connection would hold its port for a minute, and a quick machine would run out.
    std::fs::write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "1000").unwrap();
    let mut first = None;
    inside("many", |pid| {
        let descriptors = || std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
        // The spare pipes, and a connection that is still closing.
        let before = *first.get_or_insert_with(descriptors);
        eventually("the descriptors came back", || descriptors() <= before + 4);
        // The figure is for reading. Memory is handed back within two quiet seconds.
        std::thread::sleep(std::time::Duration::from_millis(2200));
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        println!(
            "{} descriptors, {}",
            descriptors(),
            status.lines().find(|it| it.starts_with("RssAnon")).unwrap()
        );
    });
}

pub fn limits() {
    assert!(inside("limits", |_| ()).contains("4096 were open already"));
}

pub fn abandoned() {
    let silent =
        std::net::TcpListener::bind((crate::support::servers::address(1), PORT + 1)).unwrap();
    rustix::net::listen(&silent, 4096).unwrap();
    let held = std::thread::spawn(move || silent.incoming().take(4200).collect::<Vec<_>>());
    inside("abandoned", |_| ());
    assert_eq!(held.join().unwrap().len(), 4200);
}

pub fn silence() {
    inside("silence", |_| ());
}

pub fn act_as_client(task: &str) {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )
    .unwrap();
    let checkpoint = || {
        println!();
        std::io::stdin().read_line(&mut String::new()).unwrap();
    };
    match task {
        "many" => {
            echo(tunnel(0), 0, 20_000_000);
            checkpoint();
            let open: Vec<_> = (0..1000).map(tunnel).collect();
            std::thread::scope(|scope| {
                (0..)
                    .zip(open)
                    .for_each(|(seed, it)| drop(scope.spawn(move || echo(it, seed, 100_000))))
            });
            checkpoint();
            (0..std::env::var(COUNT).map_or(2000, |it| it.parse().unwrap()))
                .for_each(|seed| echo(tunnel(seed), seed, 40));
            checkpoint();
        }
        "limits" => {
            let mut huge = to_proxy();
            let _ = huge.write_all(
                format!("GET http://echo.example/ HTTP/1.1\r\nX: {}", "x".repeat(1 << 20))
                    .as_bytes(),
            );
            assert!(!answer_to(huge).contains("200"));
            let mut long = to_proxy();
            write!(
                long,
                "CONNECT {}example:443 HTTP/1.1\r\nConnection: close\r\n\r\n",
                "a.".repeat(200)
            )
            .unwrap();
            assert!(answer_to(long).contains("400"));
            let (working, mut idle): (_, Vec<_>) =
                (tunnel(0), (0..4200).map(|_| to_proxy()).collect());
            assert_eq!(answer_to(idle.pop().unwrap()), "");
            echo(working, 0, 100_000);
        }
        "abandoned" => {
            for _ in 0..4200 {
                let mut stream = to_proxy();
                write!(stream, "CONNECT echo.example:{} HTTP/1.1\r\n\r\n", PORT + 1).unwrap();
                stream.read_exact(&mut [0; "HTTP/1.1 200 OK\r\n\r\n".len()]).unwrap();
            }
            echo(tunnel(0), 0, 100);
        }
        _ => {
            let (stream, silent) = (tunnel(0), to_proxy());
            assert_eq!(answer_to(silent), "");
            echo(stream, 0, 100);
        }
    }
}

fn to_proxy() -> TcpStream {
    let stream = TcpStream::connect("127.0.0.1:61080").unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(100))).unwrap();
    stream
}

/// All that comes before the proxy closes the connection, which it must.
fn answer_to(mut stream: TcpStream) -> String {
    let mut text = Vec::new();
    let ended = stream.read_to_end(&mut text);
    assert!(!ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
    String::from_utf8_lossy(&text).into_owned()
}

/// By CONNECT and by SOCKS in turn.
fn tunnel(turn: u32) -> TcpStream {
    let (request, reply) = if turn.is_multiple_of(2) {
        (
            format!("CONNECT echo.example:{PORT} HTTP/1.1\r\n\r\n").into_bytes(),
            &b"HTTP/1.1 200 OK\r\n\r\n"[..],
        )
    } else {
        (
            [b"\x05\x01\x00\x05\x01\x00\x03\x0cecho.example", &PORT.to_be_bytes()[..]].concat(),
            &[5, 0, 5, 0, 0, 1, 0, 0, 0, 0, 0, 0][..],
        )
    };
    let (mut stream, mut got) = (to_proxy(), vec![0; reply.len()]);
    stream.write_all(&request).unwrap();
    stream.read_exact(&mut got).unwrap();
    assert_eq!(got, reply);
    stream
}

/// Sends `size` bytes, closes its own half, and compares the checksum of what comes back.
fn echo(stream: TcpStream, seed: u32, size: usize) {
    let block = format!("{seed}:{}", hex::encode(Sha256::digest(seed.to_be_bytes())));
    let (sent, mut back) = (block.repeat(size / block.len() + 1), Vec::new());
    let send = || {
        (&stream)
            .write_all(sent.as_bytes())
            .and_then(|()| stream.shutdown(Shutdown::Write))
            .unwrap()
    };
    std::thread::scope(|scope| {
        if size > 1000 {
            drop(scope.spawn(send))
        } else {
            send()
        }
        (&stream).read_to_end(&mut back).unwrap();
    });
    assert_eq!(Sha256::digest(back), Sha256::digest(sent));
}
