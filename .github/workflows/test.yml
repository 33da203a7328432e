# This workflow has never been run. It has only been checked with actionlint.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, macos-15-intel, ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install from wheels, and run the self-test
        run: |
          python -m venv "$RUNNER_TEMP/installed"
          "$RUNNER_TEMP/installed/bin/pip" install --only-binary :all: .
          export PATH="$RUNNER_TEMP/installed/bin:$PATH" TURNBACK_HOME="$RUNNER_TEMP/Application Support/turnback"
          trap 'turnback stop' EXIT
          turnback hooks install pi --yes
          turnback doctor --self-test
      - name: Run the quick tests
        if: ${{ !cancelled() }}
        run: scripts/test
