//! `log` and `watch`: what the proxy has decided, and answering it as it asks.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Result, bail};
use blackwall_messages::{print, print_lines, say, some_of};
use blackwall_proxy::PATIENCE;
use blackwall_proxy::question::{self, Answer, LINE_LIMIT, Question};
use blackwall_reports::text::plain;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{QueueSelector, tcflush};
use time::OffsetDateTime;

use super::configure::outside;

pub fn log(json: bool) -> Result<()> {
    let host = outside()?;
    let entries = blackwall_store::State::of(&host).log(&host.folder).entries()?;
    if json {
        return Ok(print_lines(
            entries.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?,
        )?);
    }
    if entries.is_empty() {
        say("no sandbox has used the network in this project");
    }
    Ok(print_lines(entries.into_iter().map(|entry| {
        let at =
            OffsetDateTime::from_unix_timestamp(entry.time).unwrap_or(OffsetDateTime::UNIX_EPOCH);
        let (verb, port) = (
            if entry.allowed { "allowed" } else { "refused" },
            entry.port.map(|it| format!(":{it}")),
        );
        let (time, reason) = (at.to_hms(), entry.reason.map(|it| format!(" ({it})")));
        let count = entry.count.filter(|count| *count > 1).map(|it| format!(", {it} requests"));
        format!(
            "{} {:02}:{:02}:{:02} UTC  {verb}  {}{}{}{}",
            at.date(),
            time.0,
            time.1,
            time.2,
            entry.host,
            port.unwrap_or_default(),
            reason.unwrap_or_default(),
            count.unwrap_or_default()
        )
    }))?)
}

pub fn watch() -> Result<()> {
    let (listener, _only_one) = blackwall_store::State::of(&outside()?).open_watch()?;
    say(format_args!("a new host now waits here for {} s; Ctrl-C ends this", PATIENCE.as_secs()));
    for launcher in listener.incoming() {
        let (mut launcher, mut line) = (launcher?, Vec::new());
        // A launcher that only wants to know whether this is open sends nothing.
        let _ = BufReader::new((&launcher).take(LINE_LIMIT)).read_until(b'\n', &mut line);
        let Some(Question { project, host, port, addresses }) = question::from_line(&line) else {
            continue;
        };
        // What was typed before a question is no answer to it.
        let _ = tcflush(std::io::stdin(), QueueSelector::IFlush);
        let (place, what) = match addresses.is_empty() {
            true => (String::new(), "it"),
            false => {
                (format!(", which is at {} on your private network", some_of(addresses)), "both")
            }
        };
        print(&plain(&format!(
            "{project} wants {host}:{port}{place}. Allow {what} [o]nce, [a]lways, or [N]o? "
        )))?;
        let answer = read_answer(&launcher)?;
        let told = launcher.write_all(question::to_line(&answer.unwrap_or(Answer::No)).as_bytes());
        print_lines([match answer.filter(|_| told.is_ok()) {
            Some(Answer::Once) => "  allowed until this run ends",
            Some(Answer::Always) => "  allowed, and saved for that project",
            Some(Answer::No) => "  refused",
            None => " no answer in time, so it was refused",
        }])?;
    }
    Ok(())
}

/// `None` if the launcher has stopped waiting.
fn read_answer(launcher: &UnixStream) -> Result<Option<Answer>> {
    let (stdin, mut line) = (std::io::stdin(), Vec::new());
    while !line.ends_with(b"\n") {
        let mut fds = [PollFd::new(&stdin, PollFlags::IN), PollFd::new(launcher, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        if !fds[1].revents().is_empty() {
            return Ok(None);
        }
        let mut byte = [0];
        if rustix::io::read(&stdin, &mut byte)? == 0 {
            bail!("the input has ended, so nothing more can be asked");
        }
        line.push(byte[0]);
    }
    Ok(Some(Answer::typed(&line)))
}
