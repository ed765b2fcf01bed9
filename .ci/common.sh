# shellcheck shell=bash disable=SC2034
# Sourced by every script here: work in the checkout's root, with the programs that `.ci/install` brings.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export PATH=$PWD/.venv/bin:$PATH
rigs=$(realpath -m ../shared/platforms)
