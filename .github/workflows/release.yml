name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-latest, system: linux-x64 }
          - { os: ubuntu-24.04-arm, system: linux-arm64 }
          - { os: macos-latest, system: darwin-arm64 }
          - { os: macos-15-intel, system: darwin-x64 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          # A test builds an earlier release.
          fetch-depth: 0
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - if: matrix.system != 'linux-arm64'
        run: node scripts/prebuild.js
      # With musl, as `npm run dist` builds it.
      - if: matrix.system == 'linux-arm64'
        run: sudo apt-get install -y musl-tools && rustup target add "$CARGO_BUILD_TARGET" && node scripts/prebuild.js
        env: { CARGO_BUILD_TARGET: aarch64-unknown-linux-musl, CC_aarch64_unknown_linux_musl: musl-gcc }
      - run: prebuilt/${{ matrix.system }}/bg-handoff doctor
      - run: bash .ci/run
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.system }}
          path: prebuilt/${{ matrix.system }}/bg-handoff

  pack:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - uses: actions/download-artifact@v8
        with:
          path: prebuilt
      # Artifacts lose their modes.
      - run: chmod 755 prebuilt/*/bg-handoff
      - run: npm ci && node scripts/bundle.js && npx node scripts/dist/check.ts
      - run: npm pack --ignore-scripts
      - uses: actions/upload-artifact@v7
        with:
          name: package
          path: bg-handoff-*.tgz
