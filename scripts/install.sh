#!/usr/bin/env bash
# Installs the project in .venv, with the Python version in .python-version. Arguments go to
# `uv sync`, such as `--extra test`. uv downloads that Python if the machine lacks it.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v uv >/dev/null; then
    if [ ! -x .uv/bin/uv ]; then
        # Inside the checkout, pyenv's python3 would require the version in .python-version.
        (cd / && python3 -m venv "$OLDPWD/.uv")
        .uv/bin/pip install --quiet uv
    fi
    PATH="$PWD/.uv/bin:$PATH"
fi
uv sync --inexact --no-progress "$@"
