name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian, because Ubuntu has Chromium only as a snap. The compiler's messages in tests/ui are those of this version.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  oldest-rust:
    runs-on: ubuntu-latest
    container: rust:1.91-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: cargo check --package annotated-pipeline --all-features --locked
