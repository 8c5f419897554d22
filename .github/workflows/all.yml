name: All checks

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  all:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - name: Install micromamba and Node, which the Rust image lacks
        run: |
          "$CONDA/bin/conda" create --quiet --yes --prefix /opt/ci --override-channels --channel conda-forge micromamba nodejs=20
      - name: Let the checks make namespaces, on this machine that is thrown away
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # ci/all needs Debian. /var/tmp is a volume, since an overlay cannot be stacked on the container's.
      - name: Run ci/all
        run: |
          mkdir "$RUNNER_TEMP/var-tmp" && chmod 1777 "$RUNNER_TEMP/var-tmp"
          docker run --rm --init --privileged --volume "$PWD:/source" --workdir /source --volume /opt/ci:/opt/ci:ro \
            --volume "$RUNNER_TEMP/var-tmp:/var/tmp" --env BLACKWALL_CI_FUZZ_SECONDS=600 rust:1.95.0-bookworm \
            sh -c 'git config --global safe.directory /source && PATH=$PATH:/opt/ci/bin ci/all'
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: records
          path: ${{ runner.temp }}/var-tmp/blackwall-all/records
          if-no-files-found: error
