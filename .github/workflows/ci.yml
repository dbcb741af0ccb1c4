name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable && rustup default stable
      # The tests take their Pythons, Nodes and Go from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
