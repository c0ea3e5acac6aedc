name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the compiler that rust-toolchain.toml names
        run: rustup toolchain install
      # The test cluster needs root.
      - name: Lint and test
        run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run
