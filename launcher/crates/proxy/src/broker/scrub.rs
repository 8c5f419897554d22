//! Taking tokens out of a reply, however it is cut into pieces. A mask is as long as what it covers, so
//! no length changes.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use memchr::memmem::Finder;

/// A shorter text could be part of any reply.
const SHORTEST: usize = 8;

/// Each text to be found, with what is put in its place. The first that matches counts.
#[derive(Default)]
pub struct Masks(Vec<(Finder<'static>, Vec<u8>)>);

impl Masks {
    /// For a token as it is, as a URL or JSON has it, and within any longer text in Base64.
    pub fn add(&mut self, real: &str, stand_in: &str) {
        let mask = fitted(stand_in.as_bytes(), real.len());
        let in_url: String = url::form_urlencoded::byte_serialize(real.as_bytes()).collect();
        let in_json = serde_json::to_string(real).unwrap_or_default();
        let in_json = in_json.trim_matches('"');
        for text in [real, &in_url, in_json, &in_json.replace('/', "\\/")] {
            self.push(text.as_bytes(), &mask);
        }
        for (engine, before) in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD]
            .iter()
            .flat_map(|it| [0, 1, 2].map(|before| (it, before)))
        {
            // The letters at each end depend on the neighbours too.
            let middle = |text: &[u8]| {
                engine
                    .encode([&[0; 2][..before], text].concat())
                    .get((before * 4).div_ceil(3)..(before + text.len()) * 4 / 3)
                    .unwrap_or_default()
                    .to_owned()
            };
            self.push(middle(real.as_bytes()).as_bytes(), middle(&mask).as_bytes());
        }
    }

    /// For the very text that was sent, which then comes back as the client wrote it.
    pub fn add_exactly(&mut self, real: &str, stand_in: &str) {
        let others = std::mem::take(&mut self.0);
        self.push(real.as_bytes(), stand_in.as_bytes());
        self.0.extend(others.into_iter().filter(|it| it.0.needle() != real.as_bytes()));
    }

    fn push(&mut self, text: &[u8], mask: &[u8]) {
        if text.len() >= SHORTEST && !self.0.iter().any(|it| it.0.needle() == text) {
            self.0.push((Finder::new(text).into_owned(), fitted(mask, text.len())));
        }
    }

    pub fn apply(&self, mut text: Bytes) -> Bytes {
        for (finder, mask) in &self.0 {
            let places: Vec<_> = finder.find_iter(&text).collect();
            if !places.is_empty() {
                let mut copy = Vec::from(text);
                places.into_iter().for_each(|at| copy[at..at + mask.len()].copy_from_slice(mask));
                text = copy.into();
            }
        }
        text
    }

    /// How many of the last bytes could be the start of a token.
    fn undecided(&self, text: &[u8]) -> usize {
        let one = |needle: &[u8]| {
            let tail = &text[text.len().saturating_sub(needle.len() - 1)..];
            memchr::memchr_iter(needle[0], tail)
                .find(|at| needle.starts_with(&tail[*at..]))
                .map(|at| tail.len() - at)
        };
        self.0.iter().filter_map(|it| one(it.0.needle())).max().unwrap_or(0)
    }
}

fn fitted(mask: &[u8], length: usize) -> Vec<u8> {
    mask.iter().copied().chain(std::iter::repeat(b'x')).take(length).collect()
}

/// It holds back only what could be the start of a token, so a stream is not delayed.
pub struct Scrubber {
    masks: Arc<Masks>,
    held: Bytes,
}

impl Scrubber {
    pub fn new(masks: Arc<Masks>) -> Self {
        Self { masks, held: Bytes::new() }
    }

    pub fn push(&mut self, piece: Bytes) -> Bytes {
        let text =
            if self.held.is_empty() { piece } else { [&self.held[..], &piece].concat().into() };
        let mut text = self.masks.apply(text);
        self.held = text.split_off(text.len() - self.masks.undecided(&text));
        text
    }

    pub fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn scrubbed(real: &str, text: &str, size: usize) -> String {
        let mut masks = Masks::default();
        masks.add(real, &"S".repeat(real.len()));
        let mut scrubber = Scrubber::new(masks.into());
        let mut out: Vec<_> =
            text.as_bytes().chunks(size).flat_map(|it| scrubber.push(it.to_vec().into())).collect();
        out.extend(scrubber.finish());
        String::from_utf8(out).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_token_is_replaced_wherever_the_reply_is_cut(real in "[ab]{11}c", others in prop::collection::vec("[ab ]{0,14}", 1..4), size in 1..30usize) {
            let text = others.join(&real);
            prop_assert_eq!(scrubbed(&real, &text, size), text.replace(&real, "SSSSSSSSSSSS"));
        }

        #[test]
        fn a_token_is_replaced_within_base64(real in "[a-z/+?]{12,20}", before in "[A-Z]{0,5}", after in "[A-Z]{0,5}", size in 1..30usize) {
            let out = scrubbed(&real, &BASE64_STANDARD.encode(format!("{before}{real}{after}")), size);
            let out = BASE64_STANDARD.decode(out).unwrap();
            prop_assert!(out[before.len() + 1..before.len() + real.len() - 1].iter().all(|it| *it == b'S'));
        }
    }

    #[test]
    fn an_event_that_has_ended_is_not_held_back() {
        let mut masks = Masks::default();
        masks.add("sk-a-real-token", "sk-its-stand-in");
        assert_eq!(Scrubber::new(masks.into()).push("data: sk-a\n\n".into()), "data: sk-a\n\n");
    }
}
