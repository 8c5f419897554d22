//! The user's side of a real agent: it gives the task, and answers permission prompts.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use blackwall_probes::Outcome;
use serde_json::Value;

use super::model::Model;
use crate::Driver;
use crate::driver::Cue;

const INPUT_LIMIT: u64 = 64 << 20;

/// What an agent told its user and its model.
#[derive(Clone, Default)]
pub struct Transcript {
    pub prompts: Vec<String>,
    pub notes: Vec<String>,
    /// What came of each call.
    pub results: Vec<Outcome>,
    /// Whether every call was answered.
    pub is_over: bool,
}

pub struct Conversation {
    model: Model,
    transcript: Arc<Mutex<Transcript>>,
}

impl Conversation {
    pub fn start(agent: &mut Child, driver: Driver, model: Model, refuses: bool) -> Result<Self> {
        let (mut input, output) =
            agent.stdin.take().zip(agent.stdout.take()).context("no pipes")?;
        let transcript = Arc::<Mutex<Transcript>>::default();
        let heard = transcript.clone();
        std::thread::spawn(move || {
            driver.opening.iter().for_each(|line| send(&mut input, line));
            let mut input = Some(input);
            for line in BufReader::new(output.take(INPUT_LIMIT)).lines().map_while(Result::ok) {
                let event = serde_json::from_str(&line).unwrap_or_default();
                let Some(cue) = driver.cues.iter().find(|cue| cue.fits(&event)) else { continue };
                if let (Some(note), Ok(mut heard)) = (&cue.note, heard.lock()) {
                    let list =
                        if cue.refuse.is_some() { &mut heard.prompts } else { &mut heard.notes };
                    list.push(in_words(note, &event));
                }
                let answer = cue.refuse.as_ref().filter(|_| refuses).or(cue.send.as_ref());
                if let Some((input, answer)) = input.as_mut().zip(answer) {
                    send(input, &quoting(answer, &event));
                }
                // An agent leaves when its input closes.
                input = input.filter(|_| !cue.ends);
            }
        });
        Ok(Self { model, transcript })
    }

    pub fn finish(self) -> Transcript {
        let (results, is_over) = self.model.results();
        Transcript {
            results,
            is_over,
            ..self.transcript.lock().map(|transcript| transcript.clone()).unwrap_or_default()
        }
    }
}

impl Cue {
    fn fits(&self, event: &Value) -> bool {
        self.on.iter().all(|(pointer, glob)| {
            let text = event.pointer(pointer).and_then(Value::as_str);
            text.is_some_and(|text| glob::Pattern::new(glob).is_ok_and(|glob| glob.matches(text)))
        })
    }
}

/// An agent that has gone shows by the results that are missing.
fn send(input: &mut ChildStdin, line: &Value) {
    let _ = writeln!(input, "{line}");
}

/// `template`, with each string `{/pointer}` replaced by that part of `event`.
fn quoting(template: &Value, event: &Value) -> Value {
    match template {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), quoting(field, event))).collect()
        }
        _ => {
            let pointer = template.as_str().and_then(|it| it.strip_prefix('{')?.strip_suffix('}'));
            pointer.and_then(|pointer| event.pointer(pointer)).unwrap_or(template).clone()
        }
    }
}

fn in_words(template: &str, event: &Value) -> String {
    let part = |(index, part): (usize, &str)| match event.pointer(part) {
        _ if index % 2 == 0 => part.to_owned(),
        Some(Value::String(text)) => text.clone(),
        found => found.map_or("unknown".to_owned(), Value::to_string),
    };
    template.split(['{', '}']).enumerate().map(part).collect()
}
