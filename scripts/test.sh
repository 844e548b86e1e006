#!/usr/bin/env bash
# Installs the project with its test tools in .venv, and runs every check. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh --quiet --extra test
. .venv/bin/activate

ruff check
ruff format --check
lint-imports
mypy
pytest --numprocesses 2 --dist loadfile "$@"
