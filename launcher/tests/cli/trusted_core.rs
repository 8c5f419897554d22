//! The page that a reviewer starts from has to keep up with the code.

use std::fs;
use std::path::Path;

#[test]
fn each_file_of_the_trusted_core_is_there_and_within_ten_lines_of_its_stated_size() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let page = fs::read_to_string(root.join("docs/trusted-core.md")).unwrap();
    let rows: Vec<&str> = page.lines().filter_map(|line| line.strip_prefix("| `")).collect();
    assert!(rows.len() > 50, "the tables were not found");
    for row in rows {
        let (file, rest) = row.split_once("` | ").unwrap();
        let stated: usize = rest.split(' ').next().unwrap().parse().unwrap();
        let text = fs::read_to_string(root.join(file)).unwrap_or_else(|it| panic!("{file}: {it}"));
        let lines = text.lines().count();
        assert!(lines.abs_diff(stated) <= 10, "{file} has {lines} lines, and not {stated}");
    }
}
