# Publishes a tag such as v0.1.0. The steps themselves are in scripts/release, so that they also run on any other machine.
# CONTRIBUTING.md lists the variables and the secret that name the registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  TAG: ${{ github.ref_name }}

jobs:
  archive:
    name: Build on ${{ matrix.runner }}
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      # This is the `rust-version` of Cargo.toml.
      RUSTUP_TOOLCHAIN: "1.95"
      # `helm-operator version` prints this.
      GIT_COMMIT: ${{ github.sha }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Build the archive
        run: make dist
      - name: Check the archive
        run: scripts/release check "$TAG" dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/
          if-no-files-found: error

  publish:
    name: Publish the base image and the archives
    needs: archive
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Write the checksums
        run: scripts/release checksums dist
      - name: Put conda on PATH, for scripts/tools
        run: echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - name: Log in to the registry
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY:?set the repository variable REGISTRY to the host of a registry}" \
            --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - name: Push the base image
        # The name of an image must be in lower case.
        run: scripts/release image "$REGISTRY/${GITHUB_REPOSITORY,,}:$TAG" dist >base-image.txt
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$TAG" --verify-tag --generate-notes --notes "Base image: \`$(cat base-image.txt)\`" \
            dist/*.tar.gz dist/*.cdx.json dist/SHA256SUMS
