//! A question stays one line and arrives as it was sent, and only a plain yes is a yes.

#![no_main]
#![allow(dead_code)]

#[path = "../launcher/crates/proxy/src/question.rs"]
mod question;

use question::{Answer, Question, from_line, to_line};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes).into_owned();
    let made =
        Question { project: text.clone(), host: text.clone(), port: 443, addresses: Vec::new() };
    for question in from_line(bytes).into_iter().chain([made]) {
        let line = to_line(&question);
        assert_eq!(line.find('\n'), Some(line.len() - 1));
        assert_eq!(from_line(line.as_bytes()), Some(question));
    }
    if let Some(answer) = from_line::<Answer>(bytes).filter(|_| !text.contains('\\')) {
        assert!(text.contains(&format!("\"{answer:?}\"")));
    }
    let is_yes =
        ["o", "once", "a", "always"].iter().any(|yes| text.trim().eq_ignore_ascii_case(yes));
    assert!(is_yes || Answer::typed(bytes) == Answer::No);
});
