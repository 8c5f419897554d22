//! What a snapshot leaves out, what the history drops, and a store that is not as it was written.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Bench;
use crate::scope::Limits;
use crate::snapshot::{self, Options};
use crate::{Change, LIMITS, Node, Obstacle, Scope, Skip, Transfer};

#[test]
fn what_is_past_a_limit_is_named_and_crowds_nothing_else_out() {
    let mut bench = Bench::new();
    for (path, size) in [
        ("Cargo.toml", 1),
        ("a/b/c/deep", 1),
        ("data/1", 80),
        ("data/2", 80),
        ("huge", 101),
        ("source", 10),
        ("source.d/target/kept", 1),
        ("target/built", 1),
    ] {
        bench.write(path, vec![0; size]);
    }
    let limits = Limits { file: 100, each_kind: 100, small_file: 10, depth: 2, ..LIMITS };
    let (options, objects) = (Options { limits, ..Options::default() }, &mut bench.history.objects);
    let taken = snapshot::take(&bench.project, &Scope::all(), options, objects, &|_| ()).unwrap();
    let expected = [
        ("a/b/c", Skip::TooDeep),
        ("data/2", Skip::OverTheCap),
        ("huge", Skip::TooLarge),
        ("target", Skip::Rebuilt),
    ];
    assert_eq!(taken.skipped, expected.map(|(path, why)| (path.into(), why)));
}

#[test]
fn a_file_of_which_there_is_no_copy_is_left_and_named() {
    let mut bench = Bench::new();
    let resize = |bench: &Bench, size| {
        let file = fs::File::options().create(true).append(true).open(bench.project.join("huge"));
        file.unwrap().set_len(size).unwrap()
    };
    resize(&bench, LIMITS.file + 1);
    let run = bench.run(|it| resize(it, 1));
    let left = bench.undo(bench.changes(&run)).left;
    assert_eq!(left, [("huge".into(), Obstacle::NoCopy(Skip::TooLarge))].into());
    assert_eq!(fs::read(bench.project.join("huge")).unwrap(), [0]);
}

#[test]
fn a_closed_file_with_a_second_name_is_not_opened_up() {
    let mut bench = Bench::new();
    bench.write("../outside", "closed");
    fs::hard_link(bench.root.join("outside"), bench.project.join("linked")).unwrap();
    fs::set_permissions(bench.root.join("outside"), Permissions::from_mode(0o0)).unwrap();
    let skipped: Vec<_> = bench.run(|_| ()).skipped.into_iter().map(|it| it.1).collect();
    let is_root = rustix::process::geteuid().is_root();
    assert_eq!(skipped, if is_root { &[][..] } else { &[Skip::Unreadable] });
}

#[test]
fn old_runs_and_runs_past_the_cap_go_with_their_objects_and_the_last_stays() {
    let mut bench = Bench::new();
    let ids = |bench: &Bench| bench.history.ids().unwrap();
    let mut runs: Vec<_> =
        (0..4).map(|it| bench.run(|bench| bench.write("file", [it; 1000]))).collect();
    let first = bench.changes(&runs[0])[0].to.as_ref().and_then(Node::content).unwrap();
    runs[0].backdate(32);
    bench.history.save(&mut runs[0]).unwrap();
    bench.history.prune().unwrap();
    assert_eq!(ids(&bench), [2, 3, 4]);
    assert!(bench.history.objects.size(first).is_some());

    bench.history.prune_to(0).unwrap();
    assert_eq!(ids(&bench), [4]);
    assert!(bench.history.objects.size(first).is_none());
    bench.undo(bench.changes(&runs[3]));
    assert_eq!(fs::read(bench.project.join("file")).unwrap(), [2; 1000]);
}

#[test]
fn a_damaged_object_never_takes_a_files_place() {
    let mut bench = Bench::new();
    bench.write("file", "old");
    let run = bench.run(|it| it.write("file", "new"));
    let old = bench.changes(&run)[0].from.as_ref().and_then(Node::content).unwrap();
    fs::write(bench.history.objects.path(old), "bad").unwrap();
    let left = bench.undo(bench.changes(&run)).left;
    assert!(left[Path::new("file")].to_string().contains("is damaged"));
    assert_eq!(fs::read(bench.project.join("file")).unwrap(), b"new");
    assert_eq!(bench.project.read_dir().unwrap().count(), 1);
}

#[test]
fn a_record_that_leads_out_of_its_folder_is_refused_whole() {
    let mut bench = Bench::new();
    for path in ["../outside", "a/../../outside", "/outside", ""] {
        let change = Change::new(path.as_ref(), None, Some(Node::Folder { mode: 0o755 }));
        let checked = Transfer::check(&bench.project, vec![change], &mut bench.history.objects);
        assert!(checked.is_err_and(|it| it.to_string().contains("which is not in")), "{path}");
    }
}

#[test]
fn a_file_that_is_saved_between_the_check_and_the_change_is_left() {
    let mut bench = Bench::new();
    ["edited", "deleted"].iter().for_each(|path| bench.write(path, "old"));
    let run = bench.run(|it| {
        ["edited", "added"].iter().for_each(|path| it.write(path, "new"));
        fs::remove_file(it.project.join("deleted")).unwrap();
    });
    let mut transfer = bench.check_undo(bench.changes(&run));
    let paths = ["added", "deleted", "edited"];
    paths.iter().for_each(|path| bench.write(path, "mine"));
    transfer.carry_out(&mut bench.history.objects);
    assert_eq!(transfer.left, paths.map(|it| (it.into(), Obstacle::Changed)).into());
    assert!(paths.iter().all(|it| fs::read(bench.project.join(it)).unwrap() == b"mine"));
}
