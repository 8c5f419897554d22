//! Detecting presets, their caches, and toolchains as version managers lay them out.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{SYSTEM_PATH, Scratch, Session};

fn reaches(scratch: &Scratch, folder: &str, host: &str) -> bool {
    let answer = scratch
        .blackwall(&["why", host])
        .current_dir(scratch.project.join(folder))
        .output()
        .unwrap();
    String::from_utf8_lossy(&answer.stdout).contains(": allowed")
}

#[test]
fn markers_count_at_the_first_launch_and_a_later_one_earns_a_hint() {
    let scratch = Scratch::new();
    scratch.write("project/web/package.json", "{}");
    scratch
        .confined(&[], "touch Cargo.toml web/go.mod")
        .assert()
        .stderr(contains("web/package.json turns --node on"));
    scratch.confined(&[], "true").assert().stderr(contains("`blackwall allow --rust` turns it on"));
    assert!(
        reaches(&scratch, ".", "registry.npmjs.org")
            && reaches(&scratch, "web", "registry.npmjs.org")
    );
    assert!(
        !reaches(&scratch, ".", "index.crates.io") && !reaches(&scratch, "web", "proxy.golang.org")
    );
    scratch.printed(&["allow", "--rust"]);
    scratch.write("project/.blackwall.toml", "node = false");
    scratch.confined(&[], "true").assert().stderr("");
    assert!(
        reaches(&scratch, ".", "index.crates.io") && !reaches(&scratch, ".", "registry.npmjs.org")
    );
}

#[test]
fn a_cache_is_warm_kept_for_one_project_and_safe_for_two_sandboxes() {
    let scratch = Scratch::new();
    scratch.write(".cache/pip/old", "host");
    let (mut first, mut second) =
        (Session::start(&scratch, &["--python"]), Session::start(&scratch, &["--python"]));
    for session in [&mut first, &mut second] {
        assert!(
            session.succeeds("cd ~/.cache/pip && grep -q host old && rm old && echo kept >new")
        );
    }
    first.end().success();
    second.end().success();
    let list = || scratch.confined(&["--python"], "ls ~/.cache/pip");
    list().assert().stdout("new\n");
    scratch.on_host("mkdir ../other && ls ~/.cache/pip").stdout("old\n");
    list().current_dir(scratch.home.join("other")).assert().stdout("old\n");
    scratch.confined(&["--python", "-w", "~"], "touch ~/.cache/pip/a").assert().success();
    scratch
        .confined(&["--python", "-w", "~/.cache/pip"], "touch ~/.cache/pip/b")
        .assert()
        .success();
    scratch.on_host("ls ~/.cache/pip; chmod -R u+rwx ~").stdout("b\nold\n");
}

#[test]
fn a_mirror_is_followed_from_each_of_the_users_files_as_people_save_them() {
    let scratch = Scratch::new();
    scratch.write(
        ".npmrc",
        "\u{feff}; ours\r\nemail=me\r\n  @team:registry = \"https://NPM.example/\"\r\n",
    );
    scratch.write(".pip/pip.conf", "[global]\rindex-url: https://colon.example/\r");
    scratch.write(
        ".config/pip/pip.conf",
        "[global]\nextra_index_url =\n    https://a.example/\n    https://b.example:8443/\n",
    );
    scratch.write(
        ".cargo/config.toml",
        "[registries.ours] # mine\nindex = 'sparse+https://crates.example/'",
    );
    scratch.write(".config/go/env", "GOPROXY=https://go.example|direct");
    let plan = scratch.printed(&["--node", "--python", "--rust", "--go", "--print", "shell"]);
    for host in [
        "npm.example:443",
        "colon.example:443",
        "a.example:443",
        "b.example:8443",
        "crates.example:443",
        "go.example:443",
    ] {
        assert!(plan.contains(host), "{host} is not in {plan}");
    }
}

#[test]
fn harmless_settings_arrive_as_their_tools_read_them() {
    let scratch = Scratch::new();
    let cargo = "[build]\nrustflags = [\"-L/opt/ssl@3/lib\"]\n\n[registries.a]\nindex = \"ssh://git@a.example/i\"\n";
    scratch.write(".cargo/config.toml", cargo);
    scratch.write(
        ".npmrc",
        "ignore-scripts\nfund = false ; mine\nregistry=\"https://me:a;b@m.example/\"\n",
    );
    scratch.write(
        ".gradle/gradle.properties",
        "# C:\\\norg.gradle.caching true\norg.gradle.daemon = fal\\\nse\n",
    );
    scratch.write(".config/go/env", "GOFLAGS=-tags=\"a\"\n");
    let inside = |file: &str| {
        let flags = ["--rust", "--node", "--jvm", "--go"];
        scratch.confined(&flags, &format!("cat ~/{file}")).assert().success()
    };
    inside(".cargo/config.toml").stdout(cargo);
    inside(".npmrc")
        .stdout(contains("ignore-scripts=true\nfund=false\n").and(contains("@m.example/\n")));
    inside(".gradle/gradle.properties")
        .stdout("org.gradle.caching=true\norg.gradle.daemon=false\n");
    inside(".config/go/env").stdout("GOFLAGS=-tags=\"a\"\n");
}

#[test]
fn what_is_left_out_is_named_and_its_secret_is_not() {
    let scratch = Scratch::new();
    scratch.write(
        ".npmrc",
        "_authToken:decoy==\n@a:registry=https://${HOST}/\nregistry=https://decoy/a@m.example/",
    );
    scratch.write(".yarnrc.yml", "npmAuthToken:decoy\n");
    scratch.write(".gradle/gradle.properties", "repoToken decoy==\nother=a\\\n  decoy==\n");
    let mut launch = scratch.confined(&["--node", "--jvm", "--python"], "true");
    let mut told = launch.env("PIP_INDEX_URL", "https://me:a,decoy@m.example/").assert().success();
    for part in [
        "_authToken",
        "@a in ~/.npmrc names a variable",
        "registry in ~/.npmrc is left out",
        "line 1 is not a setting in YAML",
        "other, repoToken",
        "$PIP_INDEX_URL is left out",
    ] {
        told = told.stderr(contains(part).and(contains("decoy").not()));
    }
}

#[test]
fn toolchains_are_found_from_path_as_version_managers_lay_them_out() {
    // The folder on PATH, a link if there is one, the program, and the file that it needs.
    for (on_path, link, program, needed) in [
        (".cargo/bin", None, ".cargo/bin/tool", ".rustup/toolchains/stable/lib/it"),
        (
            ".nvm/versions/node/v22/bin",
            None,
            ".nvm/versions/node/v22/bin/tool",
            ".nvm/versions/node/v22/lib/it",
        ),
        (
            "fnm_multishells/1/bin",
            Some(("fnm_multishells/1", ".fnm/v22")),
            ".fnm/v22/bin/tool",
            ".fnm/v22/lib/it",
        ),
        (".pyenv/shims", None, ".pyenv/shims/tool", ".pyenv/versions/3.13/bin/it"),
        (".asdf/shims", None, ".asdf/shims/tool", ".asdf/installs/nodejs/22/bin/it"),
        (
            ".local/bin",
            Some((".local/bin/tool", "apps/it/bin/tool")),
            "apps/it/bin/tool",
            "apps/it/lib/it",
        ),
        (
            "brew/bin",
            Some(("brew/bin/tool", "brew/Cellar/it/1/bin/tool")),
            "brew/Cellar/it/1/bin/tool",
            "brew/opt/it",
        ),
        ("conda/bin", Some(("conda/conda-meta", "conda/bin")), "conda/bin/tool", "conda/share/it"),
        (
            ".nix-profile/bin",
            Some((".nix-profile", "store/profile")),
            "store/profile/bin/tool",
            "store/profile/lib/it",
        ),
        ("sdk/go/bin", None, "sdk/go/bin/tool", "sdk/go/pkg/tool/it"),
    ] {
        let scratch = Scratch::new();
        scratch.write_program(program, &format!("cat ~/{needed} && ! cat ~/conda/.condarc"));
        scratch.write(needed, "found");
        scratch.write("conda/.condarc", "token");
        if let Some((link, target)) = link {
            scratch
                .on_host(&format!("cd; mkdir -p $(dirname {link}) && ln -s ~/{target} {link}"))
                .success();
        }
        let path = format!("{}/{on_path}:{SYSTEM_PATH}", scratch.home.display());
        scratch.blackwall(&["run", "tool"]).env("PATH", path).assert().success().stdout("found");
    }
}

#[test]
fn settings_as_people_write_them_carry_over_and_the_rest_is_named() {
    let scratch = Scratch::new();
    scratch.write(
        ".yarnrc.yml",
        "\u{feff}# ours\r\nhttpProxy:\r\nenableScripts: false\r\nnpmAuthToken: x\r\n",
    );
    scratch.write(".gradle/gradle.properties", "a=b\n  org.gradle.parallel : true\n");
    scratch.write(".bunfig.toml", "install.scopes = { a = 'https://me:x@a.example/', b = { url = 'https://b.example/', token = 'x' } }");
    scratch
        .confined(&["--node", "--jvm", "--bun"], "cd; cat .yarnrc.yml .gradle/gradle.properties; grep -o ' = .*' .bunfig.toml")
        .assert()
        .stdout("enableScripts: false\norg.gradle.parallel=true\n = \"https://a.example/\"\n = \"https://b.example/\"\n")
        .stderr(contains("secrets: npmAuthToken\n"));
}
