# The checks themselves are in .ci/run, so that they run the same way on any machine. This file only prepares a runner.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A new push to a pull request cancels the run before it. Every commit on main gets a run of its own.
concurrency:
  group: ci-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  ci:
    name: Lint and test
    # This image has rustup, a C compiler, Docker, conda and sudo.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      # This is the `rust-version` of Cargo.toml. A newer Clippy would fail the build with new lints.
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
        with:
          # No later step talks to the repository, so the tests get no token.
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      - name: Put conda on PATH, for scripts/tools
        run: echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - name: Lint and test
        run: .ci/run
