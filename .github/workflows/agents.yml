name: The latest agents

on:
  schedule:
    - cron: "41 4 * * 3"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  agents:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - name: Let the tests make namespaces, on this machine that is thrown away
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install what the tests need
        run: |
          sudo apt-get update && sudo apt-get install --yes bubblewrap ripgrep socat
          rustup default 1.95.0
          echo "BLACKWALL_TEST_AGENTS=$(ci/install-agents /var/tmp/agents latest)" >>"$GITHUB_ENV"
      - run: cargo test --locked --test agents
