name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt && rustup default 1.95.0
      - run: ci/lint
      - run: cargo install --locked cargo-deny@0.19.0 && cargo deny --locked --workspace check licenses sources

  audit:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, backend: native }
          - { os: ubuntu-24.04, backend: bwrap }
          - { os: ubuntu-24.04-arm, backend: native }
          - { os: ubuntu-24.04-arm, backend: bwrap }
          - { os: macos-15, backend: seatbelt }
          - { os: macos-26, backend: seatbelt }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt && rustup default 1.95.0
      - name: Let the tests make namespaces, on this machine that is thrown away
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo build --locked --release
      - run: ci/gate ${{ matrix.backend }} audit
      - if: ${{ !cancelled() }}
        run: cargo test --locked --workspace --no-fail-fast
      - if: ${{ !cancelled() }}
        run: cat audit/audit.md >>"$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: audit-${{ matrix.os }}-${{ matrix.backend }}
          path: audit
          if-no-files-found: error
