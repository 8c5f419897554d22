//! Puts many mutants into one program, which is known as mutant schemata.
//!
//! The body of each edited function becomes a `match` on a marker, with an arm for each mutant that
//! changes it and a last arm for the real code. The marker is a text in the binary, so writing a
//! mutant's number there, in a copy, selects that mutant without compiling anything.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use syn::spanned::Spanned;
use syn::visit::Visit;

use crate::proofs::Mutant;
use crate::source::{self, Files};

/// A function's body: its file, and the bytes at which it starts and ends.
type Place = (PathBuf, usize, usize);

pub struct Schemata {
    /// The files that differ from the source.
    pub changed: Files,
    /// Each mutant that the program holds, and its number. The real code is number 0.
    pub numbers: BTreeMap<Mutant, usize>,
}

/// Leaves out each mutant that has an edit outside a function, or an edit that does not apply.
pub fn combine<'a>(source: &Files, mutants: impl Iterator<Item = &'a Mutant>) -> Result<Schemata> {
    let mut numbers = BTreeMap::from([(Mutant::new(), 0)]);
    let mut arms = BTreeMap::<Place, String>::new();
    let mut parsed = BTreeMap::new();
    for mutant in mutants {
        if !numbers.contains_key(mutant)
            && let Some(bodies) = edited_bodies(source, mutant, &mut parsed)
        {
            let number = numbers.len();
            numbers.insert(mutant.clone(), number);
            for (place, body) in bodies {
                *arms.entry(place).or_default() += &format!("b\"{number:04}\" => {body},\n");
            }
        }
    }
    let mut changed = Files::new();
    // From the end of each file, so that the places before stay where they are.
    for ((path, start, end), arms) in arms.into_iter().rev() {
        let (real, marker) = (&source::text(source, &path)?[start..end], marker(0));
        let selector = format!("&::std::hint::black_box(b{marker:?})[{}..][..4]", PREFIX.len());
        let body = format!("{{ match {selector} {{\n{arms}_ => {real},\n}} }}");
        let file = changed.entry(path).or_insert_with_key(|path| source[path].clone());
        file.splice(start..end, body.into_bytes());
    }
    Ok(Schemata { changed, numbers })
}

/// A copy of the combined `program` that behaves as the mutant with this number.
pub fn select(program: &[u8], number: usize) -> Result<Vec<u8>> {
    let (blank, chosen, mut copy) = (marker(0), marker(number), program.to_vec());
    for start in memchr::memmem::find_iter(program, &blank) {
        copy[start..][..blank.len()].copy_from_slice(chosen.as_bytes());
    }
    ensure!(number == 0 || copy != program, "the launcher holds no marker");
    Ok(copy)
}

const PREFIX: &str = "<blackwall mutant ";

fn marker(number: usize) -> String {
    format!("{PREFIX}{number:04}>")
}

fn edited_bodies(
    source: &Files,
    mutant: &Mutant,
    parsed: &mut BTreeMap<PathBuf, Bodies>,
) -> Option<BTreeMap<Place, String>> {
    source::edited(source, mutant).ok()?;
    let mut edited = BTreeMap::<Place, String>::new();
    for edit in mutant {
        let path = edit.path();
        let text = source::text(source, &path).ok()?;
        let start = text.find(&edit.1)?;
        let bodies = parsed.entry(path.clone()).or_insert_with(|| Bodies::of(text));
        let range =
            bodies.0.iter().find(|it| it.start <= start && start + edit.1.len() <= it.end)?;
        let body = edited.entry((path, range.start, range.end));
        let body = body.or_insert_with(|| text[range.clone()].to_owned());
        *body = edit.apply(body).ok()?;
    }
    edited.values().all(|body| syn::parse_str::<syn::Expr>(body).is_ok()).then_some(edited)
}

/// Where a file has the bodies of functions, and of closures outside functions.
#[derive(Default)]
struct Bodies(Vec<Range<usize>>);

impl Bodies {
    /// A file that is not Rust has none.
    fn of(text: &str) -> Self {
        let mut bodies = Self::default();
        syn::parse_file(text).iter().for_each(|file| bodies.visit_file(file));
        bodies
    }

    /// A `const fn` cannot read the marker, and two bodies of a function that returns `impl Trait`
    /// may have different types.
    fn add(&mut self, signature: &syn::Signature, block: &syn::Block) {
        let output = signature.output.span().source_text().unwrap_or_default();
        if signature.constness.is_none() && !output.contains("impl ") {
            self.0.push(block.span().byte_range());
        }
    }
}

impl Visit<'_> for Bodies {
    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.add(&function.sig, &function.block);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.add(&function.sig, &function.block);
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        self.0.push(closure.body.span().byte_range());
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;
    use crate::defences::Edit;

    #[test]
    fn one_build_behaves_as_each_mutant_and_as_the_real_program() {
        let text = r#"// é
            const FIXED: &str = "c";
            static LAZY: fn() -> &'static str = || "a";
            fn main() { print!("{}{}{FIXED}", LAZY(), "b"); }"#;
        let source = Files::from([("launcher/main.rs".into(), text.into())]);
        let edit = |old: &str| Edit("main.rs".into(), format!("{old:?}"), "\"-\"".into());
        let mutants = [vec![], vec![edit("a")], vec![edit("a"), edit("b")], vec![edit("c")]];
        let Schemata { changed, numbers } = combine(&source, mutants.iter()).unwrap();
        assert!(!numbers.contains_key(&mutants[3]));

        let folder = tempfile::tempdir().unwrap();
        let run = |script: &str| {
            Command::new("sh").args(["-c", script]).current_dir(&folder).output().unwrap()
        };
        fs::write(folder.path().join("main.rs"), changed.values().next().unwrap()).unwrap();
        assert!(run("rustc main.rs").status.success());
        let program = fs::read(folder.path().join("main")).unwrap();
        // A Mac runs no program that was changed after it was signed.
        let sign = if cfg!(target_os = "macos") { "codesign -fs - copy" } else { "true" };
        for (mutant, printed) in mutants.iter().zip(["abc", "-bc", "--c"]) {
            let selected = select(&program, numbers[mutant]).unwrap();
            fs::write(folder.path().join("selected"), selected).unwrap();
            let output = run(&format!("install selected copy && {sign} && ./copy"));
            assert_eq!(output.stdout, printed.as_bytes());
        }
    }
}
