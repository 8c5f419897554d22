//! The commands at the start of a git push, as gitprotocol-pack(5) lays them out.

/// They are read again with each piece that arrives, so this also bounds that work.
pub const LIMIT: usize = 64 << 10;
const UNREADABLE: &str = "the push could not be read";

#[derive(Debug, Default, PartialEq)]
pub struct Commands {
    pub updates: Vec<Update>,
    has_side_band: bool,
}

#[derive(Debug, PartialEq)]
pub struct Update {
    pub name: String,
    pub deletes: bool,
}

/// `None` until their end has come. A signed push, whose commands lie in its certificate, is refused.
pub fn parse(bytes: &[u8]) -> Result<Option<Commands>, &'static str> {
    let (mut commands, mut rest) = (Commands::default(), &bytes[..bytes.len().min(LIMIT)]);
    while let Some(digits) = rest.get(..4) {
        let length =
            str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_hexdigit));
        let length = length.and_then(|it| usize::from_str_radix(it, 16).ok());
        match length.ok_or(UNREADABLE)? {
            0 => return Ok(Some(commands)),
            1..=4 => return Err(UNREADABLE),
            length if length > rest.len() => break,
            length => {
                commands.add(str::from_utf8(&rest[4..length]).map_err(|_| UNREADABLE)?)?;
                rest = &rest[length..];
            }
        }
    }
    if bytes.len() >= LIMIT { Err("the push names too many branches") } else { Ok(None) }
}

impl Commands {
    fn add(&mut self, line: &str) -> Result<(), &'static str> {
        let line = line.strip_suffix('\n').unwrap_or(line);
        let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        self.has_side_band |= capabilities.split(' ').any(|it| it == "side-band-64k");
        let is_id =
            |it: &str| [40, 64].contains(&it.len()) && it.bytes().all(|it| it.is_ascii_hexdigit());
        match command.split(' ').collect::<Vec<_>>()[..] {
            ["shallow", id] if is_id(id) => {}
            [old, new, name]
                if is_id(old) && is_id(new) && old.len() == new.len() && is_plain(name) =>
            {
                // A server may read only as many digits as its own ids have.
                self.updates.push(Update {
                    name: name.into(),
                    deletes: new[..40].bytes().all(|it| it == b'0'),
                })
            }
            _ => return Err(UNREADABLE),
        }
        Ok(())
    }

    /// The report by which a server turns each of them down.
    pub fn rejected(&self, why: &str) -> Vec<u8> {
        let packet = |text: &str| format!("{:04x}{text}", text.len() + 4);
        let lines = self.updates.iter().map(|it| packet(&format!("ng {} {why:.400}\n", it.name)));
        let report = [packet("unpack ok\n")].into_iter().chain(lines).chain(["0000".into()]);
        match self.has_side_band {
            true => report
                .map(|it| packet(&format!("\x01{it}")))
                .chain(["0000".into()])
                .collect::<String>(),
            false => report.collect(),
        }
        .into()
    }
}

fn is_plain(name: &str) -> bool {
    name.len() <= 1000
        && !name.contains("..")
        && !name.contains(char::is_control)
        && !name.contains(['\\', ':'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_command_is_found_and_none_before_the_last_has_come(updates in prop::collection::vec(("refs/[a-z/é]{1,9}", any::<bool>()), 0..4)) {
            let packet = |text: String| format!("{:04x}{text}", text.len() + 4);
            let mut sent = packet(format!("shallow {}\n", "c".repeat(40)));
            for (index, (name, deletes)) in updates.iter().enumerate() {
                let (new, more) = (if *deletes { "0" } else { "b" }, if index == 0 { "\0 report-status" } else { "" });
                sent += &packet(format!("{} {} {name}{more}", "a".repeat(40), new.repeat(40)));
            }
            sent += "0000";
            (0..sent.len()).for_each(|it| assert_eq!(parse(&sent.as_bytes()[..it]), Ok(None)));
            let found = parse((sent + "PACK").as_bytes()).unwrap().unwrap().updates;
            prop_assert_eq!(found.into_iter().map(|it| (it.name, it.deletes)).collect::<Vec<_>>(), updates);
        }
    }

    #[test]
    fn what_is_no_plain_command_is_refused() {
        for bytes in ["000epush-cert\0", "0001", "+00a123456", "PACK"] {
            assert_eq!(parse(bytes.as_bytes()), Err(UNREADABLE), "{bytes}");
        }
        assert!(parse(format!("0030shallow {}", "a".repeat(40)).repeat(2000).as_bytes()).is_err());
    }
}
