//! Programs that work with git, or in its place.

use predicates::str::contains;

use crate::support::registry::Registry;
use crate::support::{Scratch, Session};
use crate::{inside, outside};

fn committing() -> Scratch {
    let scratch = Scratch::with_repository();
    scratch.printed(&["allow", "--git", "commit"]);
    scratch
}

pub fn lfs() {
    let scratch = committing();
    outside(
        &scratch,
        "git lfs install; git lfs track '*.bin'; echo old >old.bin; git add -A; git commit -qm old",
    );
    inside(
        &scratch,
        "echo new >new.bin; git add -A; git commit -qm new; rm old.bin; git restore .; cat old.bin",
    )
    .stdout("old\n");
    outside(&scratch, "git lfs fsck; git show HEAD:new.bin").stdout(contains("oid sha256:"));
    scratch.printed(&["allow", "--reset"]);
    inside(&scratch, "echo changed >old.bin; touch new.bin; git status -s").stdout(" M old.bin\n");
}

pub fn libgit2() {
    let scratch = committing();
    outside(&scratch, "touch a; git add a; git commit -qm first");
    let look = "python3 -c \"import pygit2; it = pygit2.Repository('.'); print(it.head.peel().message, it.status())\"";
    let session = Session::start(&scratch, &[]);
    outside(&scratch, look).stdout("first\n {}\n");
    inside(&scratch, look).stdout("first\n {}\n");
    session.end().success();
}

pub fn reftable() {
    let scratch = committing();
    outside(
        &scratch,
        "rm -r .git; git init -q --ref-format=reftable; git commit -qm first --allow-empty",
    );
    let session = Session::start(&scratch, &[]);
    outside(&scratch, "git commit -qm outside --allow-empty");
    inside(&scratch, "git switch -qc side; git commit -qm inside --allow-empty");
    session.end().success();
    outside(&scratch, "git log --format=%s").stdout("inside\noutside\nfirst\n");
}

pub fn husky() {
    let scratch = committing();
    let husky = std::env::var(crate::TOOLS).unwrap() + "/../lib/packages/node_modules/husky";
    let manifest =
        r#"{"scripts": {"prepare": "husky"}, "devDependencies": {"husky": "file:husky"}}"#;
    scratch.write("project/package.json", manifest);
    scratch.write("project/.husky/pre-commit", "echo the-hook-ran\n");
    scratch.write(".npmrc", format!("registry={}\naudit=false", Registry::start(&scratch).url));
    outside(&scratch, &format!("cp -r {husky} ."));
    let commit = "git commit -m x --allow-empty";
    for _ in ["before the host has installed it", "and after"] {
        inside(&scratch, &format!("npm install; {commit}")).stderr(contains("the-hook-ran"));
        inside(&scratch, commit).stderr(contains("the-hook-ran"));
        outside(&scratch, "npm install");
    }
}
