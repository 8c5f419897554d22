//! The credentials in URLs, as people write them in settings.
//!
//! A password may hold a `/`, a `#` or a comma that nobody has encoded. A part of it then looks like
//! a host or a path, so a text that could be read in two ways is never passed on.

use url::{ParseError, Url};

/// A list of mirrors with no user, password or query in it, and its URLs for the web. `lend` gets each
/// as it was, and may put stand-ins in the clean one. `None` if the text is ambiguous.
pub fn without_credentials(
    text: &str,
    mut lend: impl FnMut(&Url, &mut Url),
) -> Option<(String, Vec<Url>)> {
    let is_separator = |it: char| it == ',' || it == '|' || it.is_whitespace();
    let words = || text.split(is_separator).filter(|it| !it.is_empty());
    let is_clear = |word: &str| match start_of_web_url(word) {
        Some(start) => Url::parse(&word[start..]).is_ok() && !has_stray_at_sign(&word[start..]),
        None if word.contains("://") => !holds_credentials(word),
        // It may be the end of a password or of a query, or a setting that was indented by mistake.
        None => {
            !word.contains(['@', '=']) && !word.ends_with(':') && !text.contains('?')
                || word == "direct"
        }
    };
    if words().all(|it| start_of_web_url(it).is_none()) {
        return (!holds_credentials(text)).then(|| (text.into(), Vec::new()));
    }
    words().all(is_clear).then_some(())?;

    let (mut clean, mut urls) = (String::new(), Vec::new());
    for piece in text.split_inclusive(is_separator) {
        let Some(start) = start_of_web_url(piece) else {
            clean += piece;
            continue;
        };
        let end = piece.trim_end_matches(is_separator).len();
        let real = Url::parse(&piece[start..end]).ok()?;
        let mut url = real.clone();
        let _ = (url.set_username(""), url.set_password(None));
        url.set_query(None);
        url.set_fragment(None);
        let secret = url != real;
        lend(&real, &mut url);
        // Tools name their caches after the URL, so it is not respelt needlessly.
        clean += &if secret {
            format!("{}{url}{}", &piece[..start], &piece[end..])
        } else {
            piece.into()
        };
        urls.push(url);
    }
    Some((clean, urls))
}

/// Whether the text has a password, or a URL with a query that names no git revision, or on the web with
/// a user, who may be a token.
pub fn holds_credentials(text: &str) -> bool {
    let is_revision = |query: &str| {
        ["branch=", "rev=", "tag="].iter().any(|it| query.starts_with(it)) && !query.contains('&')
    };
    text.split_whitespace().any(|word| match word.split_once("://") {
        Some((scheme, rest)) => {
            let (authority, url) =
                (rest.split('/').next().unwrap_or(rest), format!("any://{rest}"));
            let user = authority.rsplit_once('@').map(|it| it.0);
            let is_cut_short = Url::parse(&url) == Err(ParseError::InvalidPort)
                && text.split_once(authority).is_some_and(|it| it.1.contains('@'));
            rest.split_once('?').is_some_and(|it| !is_revision(it.1))
                || user.is_some_and(|it| it.contains(':') || !scheme.ends_with("ssh"))
                || !scheme.ends_with("file") && (is_cut_short || has_stray_at_sign(&url))
        }
        None => word.rsplit_once('@').is_some_and(|(user, host)| {
            user.contains(':') && !user.contains('/') && host.starts_with(char::is_alphanumeric)
        }),
    })
}

fn start_of_web_url(word: &str) -> Option<usize> {
    let word = word.to_ascii_lowercase();
    ["https://", "http://"].iter().filter_map(|it| word.find(it)).min()
}

/// Whether an `@` after the host may be the end of a password. `/@scope` and Azure's `feed@Local` are not.
fn has_stray_at_sign(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |it| it.1);
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let is_named = host.contains('.') || host.starts_with("localhost");
    tail.match_indices('@').any(|(at, _)| {
        let (before, after) = (&tail[..at], tail[at..].split('/').next().unwrap_or_default());
        let (is_scope, is_no_host) = (before.ends_with('/'), !after.contains('.'));
        let is_usual = match is_named {
            true => is_scope || is_no_host,
            false => is_no_host && (is_scope || before.contains("/_packaging/")),
        };
        !is_usual || before.contains(['?', '#'])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(text: &str) -> Option<String> {
        without_credentials(text, |_, _| {}).map(|it| it.0)
    }

    #[test]
    fn no_spelling_of_a_mirror_keeps_its_password() {
        for (text, expected) in [
            ("sparse+https://me:secret@m.example/index/", "sparse+https://m.example/index/"),
            ("https://me:p@secret;1@m.example/#secret", "https://m.example/"),
            (
                "https://secret@a.example,HTTP://b.example?token=secret|direct",
                "https://a.example/,http://b.example/|direct",
            ),
        ] {
            assert_eq!(clean(text).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_password_that_could_be_read_in_two_ways_is_not_passed_on() {
        for text in [
            "https://me:aa,secret,bb@m.example/simple",
            "https://me:aa secret bb@m.example/simple",
            "https://secret/def+g@m.example/",
            "https://me:1234#secret@m.example/simple",
            "https://me:p@secret/x@m.example/simple",
            "https://me:ab/secret@m.example/",
            "https://first.last:12/secret@m.example/",
            "ssh://me:secret@m.example/index",
            "me:secret@m.example,direct",
        ] {
            assert!(holds_credentials(text) && clean(text).is_none(), "{text}");
        }
        assert_eq!(clean("https://m.example/simple\npassword = secret"), None);
        assert_eq!(clean("https://m.example/?token=a,secret"), None);
    }

    #[test]
    fn only_a_query_that_names_a_revision_is_harmless() {
        let holds = |query| holds_credentials(&format!("git+https://m.example/r?{query}"));
        assert_eq!(["branch=main", "rev=1&key=a", "key=a"].map(holds), [false, true, true]);
    }

    #[test]
    fn what_holds_no_credentials_stays_as_it_is() {
        for text in [
            "ours=https://M.example file:///srv/a@1.2 ./wheels",
            "proxy.example,https://m.example/My Project/,direct",
            "http://nexus:8081/repository/@ours/",
            "http://tfs:8080/all/_packaging/feed@Release/pypi/",
            "ssh://git@m.example:me/",
            "https://m.example/npm/@my.scope/",
            "https://pkgs.example/_packaging/feed@Local/npm/",
            "ssh://git@m.example/index.git",
            "git://m.example/index.git",
            "git@m.example:me/index.git",
            "/opt/llvm@17/bin/clang",
            "link-arg=-Wl,-rpath,@loader_path",
            "install tool@1.2",
        ] {
            assert!(!holds_credentials(text), "{text}");
            assert_eq!(clean(text).as_deref(), Some(text));
        }
    }
}
