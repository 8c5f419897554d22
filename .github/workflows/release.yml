name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt && rustup default 1.95.0
      - name: Check that cargo binstall would look for this release here
        run: |
          named=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "blackwall").repository')
          [ "$named" = "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" ] ||
            { echo "set repository in launcher/Cargo.toml to $GITHUB_SERVER_URL/$GITHUB_REPOSITORY"; exit 1; }
      - run: ci/package archives
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: archive-${{ matrix.os }}
          path: archives
          if-no-files-found: error

  draft:
    needs: archive
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with:
          merge-multiple: true
          path: release
      - working-directory: release
        run: |
          sha256sum -c ./*.sha256
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          ../packaging/formula . "$home" "$home/releases/download/$GITHUB_REF_NAME" >blackwall.rb
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag ./*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
