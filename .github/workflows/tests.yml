# The README's test command on the three systems. `.ci/run` has the other checks.
name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install -e ".[dev,draw${{ runner.os == 'Windows' && ',cc' || '' }}]"
      - name: Require a C compiler, without which its tests would be skipped
        run: python -c "import tinygrad_nu as tn; tn.jit(tn.exp, 'c')"
      - run: python -m pytest -n auto -q
