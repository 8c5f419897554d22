//! The instructions that an agent reads outside the project: in the folders above it, and by `@` imports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blackwall_paths::files::read_text;
use blackwall_paths::{End, ResolvedPath, walk};
use blackwall_policy::agent::Profile;
use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use super::Needed;
use super::layers::trust;
use crate::discover::Scope;
use crate::facts::{Need, Wanted};
use crate::git::{has_repository, outermost_work_tree};

/// How many files of instructions are read, and how many imports deep.
const FILE_LIMIT: usize = 500;
const DEPTH_LIMIT: usize = 5;

/// Whose words a file holds. That decides which of its imports are granted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Author {
    /// It came with a repository, so none is.
    Anyone,
    /// It lies above the project or is imported, and may have come with an archive. Only Markdown is granted.
    ProbablyUser,
    User,
}

pub fn find(scope: &Scope, profile: &Profile, needed: &mut Needed) {
    let (host, folder) = (scope.host, profile.folder.on(scope.host));
    let own = profile.context.importing.iter().map(|name| (folder.join(name), Author::User));
    let mut files: Vec<_> = own.collect();
    let top = outermost_work_tree(host);
    for parent in host.folder.ancestors() {
        for name in profile.context.in_parents.iter().map(|name| parent.join(name)) {
            let path = host.resolve(&name);
            if !path.exists()
                || name.starts_with(&folder)
                || name.starts_with(profile.folder.usual(host))
            {
                continue;
            }
            let author = match parent {
                _ if parent.starts_with(top) => Author::Anyone,
                _ if parent == host.home.real => Author::User,
                _ => Author::ProbablyUser,
            };
            if path.links.is_empty() || may_bring(author, &path) {
                needed.paths.push(name.clone());
            }
            files.push((name, author));
        }
    }
    if !profile.context.importing.is_empty() {
        follow_imports(scope, &folder, files, needed);
    }
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))
}

fn may_bring(author: Author, path: &ResolvedPath) -> bool {
    path.end == End::File
        && (author == Author::User || author == Author::ProbablyUser && is_markdown(&path.real))
}

/// `own` is the agent's folder.
fn follow_imports(scope: &Scope, own: &Path, files: Vec<(PathBuf, Author)>, needed: &mut Needed) {
    let (host, mut seen) = (scope.host, BTreeSet::new());
    let files = files
        .into_iter()
        .flat_map(|(name, author)| markdown_in(name).map(move |it| (it, author, 0)));
    let mut pending: Vec<_> = files.collect();
    while let Some((name, author, depth)) = pending.pop().filter(|_| seen.len() < FILE_LIMIT) {
        let path = host.resolve(&name);
        if depth == DEPTH_LIMIT
            || scope.hidden.cover(&path.real)
            || !seen.insert((path.real.clone(), author))
        {
            continue;
        }
        let (text, author) = match trust(scope, path.clone()) {
            Some(trusted) => (trusted.read_text(), author),
            None => (read_text(&path.real), Author::Anyone),
        };
        // A clone's file may bring the rest of that clone's Markdown, and no more.
        let mut above =
            path.real.ancestors().filter(|it| author != Author::User && !host.is_home_or_above(it));
        let limit = above.find(|it| has_repository(it)).unwrap_or(Path::new("/"));
        // A relative import starts from the file, which may be a link.
        let bases = BTreeSet::from([&name, &path.real].map(|it| it.with_file_name("")));
        for import in imports(&text.unwrap_or_default()) {
            let names = bases
                .iter()
                .map(|it| if import.starts_with("~") { import.clone() } else { it.join(&import) });
            for imported in names {
                let target = host.resolve(&imported);
                if may_bring(author, &target) && target.real.starts_with(limit) {
                    needed.paths.push(imported.clone());
                } else if !may_bring(Author::ProbablyUser, &target) {
                    continue;
                }
                let who = host.short(&name);
                needed.needs.push(Need {
                    who,
                    what: Wanted::Reading(imported.clone()),
                    is_vital: false,
                });
                let is_own = target.real.starts_with(host.resolve(own).real);
                let author = if is_own { author } else { author.min(Author::ProbablyUser) };
                pending.push((imported, author, depth + 1));
            }
        }
    }
}

/// The file itself, or those in a folder.
fn markdown_in(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    let mut files = Vec::new();
    walk(&path, FILE_LIMIT, |folder, name, _| {
        files.push(folder.join(name));
        true
    });
    files.into_iter().chain([path]).filter(|it| is_markdown(it) && it.is_file())
}

/// The paths that follow an `@`, outside code.
fn imports(markdown: &str) -> BTreeSet<PathBuf> {
    let (mut paths, mut is_code) = (BTreeSet::new(), false);
    for event in TextMergeStream::new(Parser::new(markdown.trim_start_matches('\u{feff}'))) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::Text(text) if !is_code => {
                let text = text.replace("\\ ", "\0");
                let words = text
                    .split_whitespace()
                    .filter_map(|it| it.strip_prefix('@')?.split('#').next());
                paths.extend(words.map(|it| it.replace('\0', " ").into()));
            }
            _ => {}
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_is_a_word_outside_code() {
        let text = "\u{feff}@first_one.md\r\n- see @~/my\\ notes.md#part, not me@here or `@~/span`\n\n```\n@~/block\n```";
        assert_eq!(imports(text), ["first_one.md", "~/my notes.md"].map(PathBuf::from).into());
    }
}
