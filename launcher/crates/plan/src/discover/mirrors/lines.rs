//! What the INI parser leaves to its caller, since each tool has a dialect of its own.

/// The value of a line, without its comment and its quotes. A `;` or `#` within a word starts no comment.
pub fn plain_value(value: &str) -> String {
    let uncommented = |line: &'_ str| {
        let mut marks = line.match_indices([';', '#']).map(|it| it.0);
        let end = marks.find(|at| line[..*at].chars().last().is_none_or(char::is_whitespace));
        line[..end.unwrap_or(line.len())].trim().to_owned()
    };
    let value = value.trim().lines().map(uncommented).collect::<Vec<_>>().join(" ");
    let unquoted = ['"', '\''].iter().find_map(|it| value.strip_prefix(*it)?.strip_suffix(*it));
    unquoted.unwrap_or(&value).into()
}

/// In Java's properties, a line that is no comment goes on after an odd number of backslashes.
pub fn joined_lines(text: &str) -> String {
    let one = |line: &str| match (line.len() - line.trim_end_matches('\\').len()) % 2 {
        1 => line[..line.len() - 1].to_owned(),
        _ => format!("{line}\n"),
    };
    text.lines().map(str::trim_start).filter(|it| !it.starts_with(['#', '!'])).map(one).collect()
}
