# Unrun on GitHub. docs/ci.md shows how to use it.
name: Blackwall audit
description: Audits a project's sandbox policy, and fails if something escapes or the audit cannot tell.

inputs:
  project:
    description: The project's folder, as a path from the top of the repository.
    default: .
  arguments:
    description: More arguments for `blackwall audit`, one on each line. No shell reads them.
    default: ''

outputs:
  reports:
    description: The folder that holds audit.sarif, audit.xml, audit.html, audit.json and audit.md.
    value: ${{ steps.audit.outputs.reports }}

runs:
  using: composite
  steps:
    - name: Build the version of Blackwall that this action belongs to
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        rustup toolchain install 1.95.0 --profile minimal --no-self-update
        cargo +1.95.0 install --locked --path launcher --root "$RUNNER_TEMP/blackwall"

    - name: Let Blackwall make namespaces, on a runner that is thrown away
      if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      shell: bash
      run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0

    - name: Audit
      id: audit
      shell: bash
      env:
        PROJECT: ${{ inputs.project }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        blackwall=$RUNNER_TEMP/blackwall/bin/blackwall
        reports=$(mktemp -d "$RUNNER_TEMP/blackwall-reports.XXXXXX")
        echo "reports=$reports" >>"$GITHUB_OUTPUT"
        cd "$GITHUB_WORKSPACE/$PROJECT"
        while IFS= read -r argument; do
          if [ -n "$argument" ]; then set -- "$@" "$argument"; fi
        done <<<"$ARGUMENTS"

        # The runner obeys commands in a step's output, and a report quotes what a sandbox printed.
        token=$(openssl rand -hex 16)
        echo "::stop-commands::$token"
        trap 'echo "::$token::"' EXIT
        # Another sandbox does not read the project's file.
        if ! grep -qE '^--(wrap|target|agent|ceiling|as-trusted)' <<<"$ARGUMENTS" || grep -qx -- --confined <<<"$ARGUMENTS"; then
          set -- --as-trusted "$@"
        fi
        status=0
        "$blackwall" audit --sarif "$reports/audit.sarif" --junit "$reports/audit.xml" \
          --html "$reports/audit.html" --json "$reports/audit.json" --markdown "$reports/audit.md" \
          "$@" || status=$?
        if [ ! -e "$reports/audit.sarif" ]; then exit "$status"; fi

        cat "$reports/audit.md" >>"$GITHUB_STEP_SUMMARY"
        # The audit's paths start at the project, and those of code scanning at the repository's top.
        rebased=$(jq --arg project "$PROJECT" '
          ($project | split("/") | map(select(. != "" and . != ".") | @uri + "/") | join("")) as $prefix
          | (.runs[].results[].locations[].physicalLocation.artifactLocation.uri
            | select(startswith("file:") | not)) |= $prefix + .' "$reports/audit.sarif")
        printf '%s\n' "$rebased" >"$reports/audit.sarif"
        exit "$status"
