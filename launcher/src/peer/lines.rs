//! The line on which each part of a settings file is written.

use blackwall_paths::files::Lines;
use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// By JSON pointer.
pub type LinesByPointer = std::collections::HashMap<String, usize>;

/// The pointer to a key, or to an item, of what `above` points to.
pub fn below(above: &str, key: &str) -> String {
    format!("{above}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub fn of_json(text: &str) -> LinesByPointer {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let Some(top) = parsed.ok().and_then(|it| it.value) else { return LinesByPointer::new() };
    index(text, &top, |value| {
        let parts = match value {
            ast::Value::Object(it) => {
                it.properties.iter().map(|it| (it.name.as_str().to_owned(), &it.value)).collect()
            }
            ast::Value::Array(it) => numbered(&it.elements),
            _ => Vec::new(),
        };
        (value.start(), parts)
    })
}

pub fn of_toml(text: &str) -> LinesByPointer {
    let Ok(top) = DeTable::parse(text) else { return LinesByPointer::new() };
    index(text, &Spanned::new(top.span(), DeValue::Table(top.into_inner())), |value| {
        let parts = match value.get_ref() {
            DeValue::Table(it) => {
                it.iter().map(|(key, it)| (key.get_ref().to_string(), it)).collect()
            }
            DeValue::Array(it) => numbered(it),
            _ => Vec::new(),
        };
        (value.span().start, parts)
    })
}

type Parts<'a, T> = Vec<(String, &'a T)>;

fn numbered<T>(items: &[T]) -> Parts<'_, T> {
    items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
}

/// `open` gives the offset of a value, and its parts. Of two keys with one name, the last stands.
fn index<'a, T>(
    text: &str,
    top: &'a T,
    open: fn(&'a T) -> (usize, Parts<'a, T>),
) -> LinesByPointer {
    let (lines, mut found) = (Lines::of(text), LinesByPointer::new());
    let mut pending = vec![(String::new(), top)];
    while let Some((pointer, value)) = pending.pop() {
        let (offset, parts) = open(value);
        pending.extend(parts.into_iter().map(|(key, part)| (below(&pointer, &key), part)));
        found.entry(pointer).or_insert(lines.at(offset));
    }
    found
}
