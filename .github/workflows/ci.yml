name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'Linux'

      - name: Lints and all tests
        if: runner.os == 'Linux'
        run: |
          # Ubuntu keeps user namespaces, which the sandbox needs, from programs without a profile.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          scripts/lint
          scripts/test --locked

      - name: Clippy, unit tests and platform tests
        if: runner.os != 'Linux'
        run: |
          python -m pip install pytest
          TEST_ENVS_TEST_PYTHON=$(python -c 'import sys; print(sys.executable)')
          export TEST_ENVS_TEST_PYTHON TEST_ENVS_TEST_PLAIN_PYTHON=$TEST_ENVS_TEST_PYTHON
          cargo clippy --locked --all-targets -- -D warnings
          cargo test --locked --lib --test platform

      - name: The example
        run: cargo run --locked -- run --all --setup
