//! The forms that a profile is written in.

use anyhow::{Context, Result};

#[derive(Debug, PartialEq)]
pub enum Form {
    Word(String),
    Text(String),
    List(Vec<Form>),
}

pub fn parse(mut text: &str) -> Result<Vec<Form>> {
    let mut forms = Vec::new();
    while !skip_blanks(&mut text).is_empty() {
        forms.push(one(&mut text).context("the profile is not whole")?);
    }
    Ok(forms)
}

fn one(rest: &mut &str) -> Option<Form> {
    if let Some(after) = rest.strip_prefix('(') {
        *rest = after;
        let mut parts = Vec::new();
        while !skip_blanks(rest).starts_with(')') {
            parts.push(one(rest)?);
        }
        *rest = &rest[1..];
        return Some(Form::List(parts));
    }
    if let Some(quoted) = rest.strip_prefix("#\"").or(rest.strip_prefix('"')) {
        let text;
        (text, *rest) = quoted.split_once('"')?;
        return Some(Form::Text(text.into()));
    }
    let word;
    (word, *rest) = rest.split_at(rest.find([' ', '\n', '(', ')']).filter(|end| *end > 0)?);
    Some(Form::Word(word.into()))
}

fn skip_blanks<'a>(rest: &mut &'a str) -> &'a str {
    *rest = rest.trim_start();
    while rest.starts_with(';') {
        *rest = rest.split_once('\n').map_or("", |(_, next)| next).trim_start();
    }
    rest
}
