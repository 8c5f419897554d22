//! `--sign` with the real git, OpenSSH and GnuPG.

use predicates::str::contains;

use crate::support::{BLACKWALL, Scratch};
use crate::{outside, with_tools};

/// `prefix` starts the launch. The signatures are checked outside.
fn signs(scratch: &Scratch, prefix: &[&str], tag: &str, more: &str) {
    let launch = [prefix, &[BLACKWALL, "--git", "commit", "--sign", "run", "--"]].concat();
    let script = format!(
        "git commit -qm signed --allow-empty; git tag -sm signed {tag}; ! ls ~/.ssh/key ~/.gnupg/private*; {more}"
    );
    with_tools(scratch, &launch, &script).success();
    outside(scratch, &format!("git verify-commit HEAD; git verify-tag {tag}"))
        .stderr(contains("Good"));
}

pub fn by_ssh() {
    let scratch = Scratch::with_repository();
    outside(&scratch, "mkdir ~/.ssh; cd ~/.ssh; for it in key login; do ssh-keygen -qN '' -t ed25519 -f $it; done
        echo test@example.invalid $(cat key.pub) >signers; git config --global gpg.format ssh
        git config --global user.signingKey '~/.ssh/key.pub'; git config --global gpg.ssh.allowedSignersFile ~/.ssh/signers");
    signs(&scratch, &[], "from-a-file", "");
    let in_agent = [
        "ssh-agent",
        "sh",
        "-c",
        r#"ssh-add -q ~/.ssh/login ~/.ssh/key && rm ~/.ssh/key && "$@""#,
        "sh",
    ];
    signs(&scratch, &in_agent, "from-an-agent", "test $(ssh-add -L | wc -l) = 1");
}

pub fn by_openpgp() {
    let scratch = Scratch::with_repository();
    // GnuPG's agent ends when its folder goes.
    outside(
        &scratch,
        "gpg --batch --passphrase '' --quick-generate-key 'Test <test@example.invalid>' ed25519 sign",
    );
    signs(
        &scratch,
        &[],
        "v1",
        "! echo other text | $(git config gpg.program) --status-fd=2 -bsau Test",
    );
}
