//! Real toolchains inside the sandbox, with no flags. docs/development.md says how to run these.

mod clients;
mod git;
mod github;
mod managers;
mod packages;
mod programs;
mod signing;
#[path = "../support/mod.rs"]
mod support;
mod tokens;

use std::path::Path;

use assert_cmd::assert::{Assert, OutputAssertExt};
use support::mac::{is_on_a_mac, on_a_mac};
use support::{SYSTEM_PATH, Scratch};

/// Further folders, as in PATH, that hold the tools.
const TOOLS: &str = "BLACKWALL_TEST_TOOLS";

fn main() {
    let trials = [
        ("cargo_installs_builds_and_tests", packages::cargo as fn()),
        ("npm_installs_and_tests", || packages::node("npm")),
        ("pnpm_installs_and_tests", || packages::node("pnpm")),
        ("pip_installs_and_tests", packages::pip),
        ("uv_installs_and_tests", packages::uv),
        ("go_installs_builds_and_tests", packages::go),
        ("go_follows_its_proxy_to_another_host", packages::go_redirected),
        ("corepack_fetches_a_pinned_pnpm", || {
            managers::pinned("pnpm", "pinned-pnpm", "pnpm", "corepack")
        }),
        ("pnpm_fetches_a_pinned_pnpm", || managers::pinned("pnpm", "pinned-pnpm", "pnpm", "")),
        ("corepack_fetches_a_pinned_yarn", || {
            managers::pinned("yarn", "pinned-yarn", "@yarnpkg/cli-dist", "corepack")
        }),
        ("bun_installs_and_runs", managers::bun),
        ("deno_installs_and_tests", managers::deno),
        ("poetry_keeps_its_environment", managers::poetry),
        ("pipenv_keeps_its_environment", managers::pipenv),
        ("uv_keeps_a_tool", managers::uv_tool),
        ("bundler_installs_and_runs", managers::ruby),
        ("maven_fetches_and_runs_a_plugin", managers::maven),
        ("gradle_resolves_with_a_daemon_of_its_own", managers::gradle),
        ("dotnet_restores_and_builds", managers::dotnet),
        ("playwright_installs_beside_the_hosts_browsers", managers::playwright),
        ("vite_builds_with_its_env_file_denied", managers::vite),
        ("git_lfs_stores_pointers", git::lfs),
        ("libgit2_opens_the_repository_on_both_sides", git::libgit2),
        ("a_reftable_repository_works_on_both_sides", git::reftable),
        ("husky_installs_and_its_hooks_run", git::husky),
        ("an_empty_folder_can_be_scaffolded", programs::scaffolding),
        ("jj_reads_its_repository", programs::jj),
        ("pre_commit_runs_from_a_commit", programs::pre_commit),
        ("python_and_node_start_processes_and_bind_sockets", programs::processes),
        ("headless_chromium_renders_a_page", programs::chromium),
        ("node_and_the_jvm_need_know_of_no_proxy", clients::runtimes),
        ("a_database_client_needs_know_of_no_proxy", clients::database),
        ("git_works_over_https", clients::git_over_https),
        ("git_works_over_ssh", clients::git_over_ssh),
        ("clients_use_a_lent_token_with_no_set_up", tokens::clients),
        ("a_token_is_lent_through_a_companys_proxy", tokens::chained),
        ("npm_installs_from_a_private_registry_and_cannot_publish", tokens::npm),
        ("pip_and_uv_install_from_a_private_index", tokens::python),
        ("cargo_fetches_from_a_private_registry", tokens::cargo),
        ("git_and_gh_keep_to_one_repository_and_its_branches", github::one_repository),
        ("commits_are_signed_with_an_ssh_key_that_stays_outside", signing::by_ssh),
        ("commits_are_signed_with_an_openpgp_key_that_stays_outside", signing::by_openpgp),
        ("mises_shims_resolve", programs::mise),
        ("on_a_mac_cargo_works", || on_a_mac(packages::cargo)),
        ("on_a_mac_npm_works", || on_a_mac(|| packages::node("npm"))),
        ("on_a_mac_pnpm_works", || on_a_mac(|| packages::node("pnpm"))),
        ("on_a_mac_pip_works", || on_a_mac(packages::pip)),
        ("on_a_mac_uv_works", || on_a_mac(packages::uv)),
        ("on_a_mac_go_works", || on_a_mac(packages::go)),
        ("on_a_mac_bun_works", || on_a_mac(managers::bun)),
        ("on_a_mac_deno_works", || on_a_mac(managers::deno)),
        ("on_a_mac_poetry_works", || on_a_mac(managers::poetry)),
        ("on_a_mac_uv_keeps_a_tool", || on_a_mac(managers::uv_tool)),
        ("on_a_mac_bundler_works", || on_a_mac(managers::ruby)),
        ("on_a_mac_maven_works", || on_a_mac(managers::maven)),
        ("on_a_mac_git_lfs_works", || on_a_mac(git::lfs)),
        ("on_a_mac_pre_commit_works", || on_a_mac(programs::pre_commit)),
        ("on_a_mac_mise_works", || on_a_mac(programs::mise)),
        ("on_a_mac_git_works_over_https", || on_a_mac(clients::git_over_https)),
        ("on_a_mac_git_and_gh_use_a_lent_token", || on_a_mac(github::one_repository)),
    ];
    support::network::run_sealed(TOOLS, clients::prepare, &trials);
}

fn with_tools(scratch: &Scratch, prefix: &[&str], script: &str) -> Assert {
    let rust = Path::new(env!("CARGO")).parent().unwrap().display();
    let own = scratch.home.display();
    let path = format!(
        "{own}/.local/share/mise/shims:{rust}:{}:{SYSTEM_PATH}",
        std::env::var(TOOLS).unwrap()
    );
    scratch
        .command("timeout")
        .env("PATH", path)
        .arg("200")
        .args(prefix)
        .args(["sh", "-ec", script])
        .assert()
}

fn outside(scratch: &Scratch, script: &str) -> Assert {
    with_tools(scratch, &[], script).success()
}

fn inside(scratch: &Scratch, script: &str) -> Assert {
    // These are Linux's builds, which must be told where a Mac's would look.
    let places = r#"export GOENV="$HOME/Library/Application Support/go/env" POETRY_CACHE_DIR=~/Library/Caches/pypoetry;"#;
    let script = format!("{}{script}", if is_on_a_mac() { places } else { "" });
    with_tools(scratch, &[&scratch.launcher(), "run", "--"], &script).success()
}

/// Inside, with these variables in the launching environment, where the stand-in servers are trusted.
fn lending(scratch: &Scratch, variables: &[&str], flags: &[&str], script: &str) -> Assert {
    let roots = format!("SSL_CERT_FILE={}/ca.pem", scratch.home.display());
    let launcher = scratch.launcher();
    let prefix = [&["env", &roots], variables, &[&launcher], flags, &["run", "--"]].concat();
    with_tools(scratch, &prefix, script)
}
