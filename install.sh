#!/bin/sh
# Installs this checkout into .venv, on the Python that .python-version names, whatever the default Python is.
# uv finds that Python or downloads it. Arguments replace the default requirement: ./install.sh ".[cuda]"
set -eu
cd "$(dirname "$0")"

uv_environment=$(mktemp -d)
trap 'rm -rf "$uv_environment"' EXIT
# Run outside the checkout, where pyenv would refuse `python3` if it lacks the version in .python-version.
(cd / && python3 -m venv "$uv_environment")
"$uv_environment/bin/pip" install --quiet --disable-pip-version-check uv

[ $# -gt 0 ] || set -- .
"$uv_environment/bin/uv" venv --quiet --allow-existing .venv
"$uv_environment/bin/uv" pip install --quiet --python .venv --compile-bytecode --reinstall-package vivit-tackle "$@"
echo "Installed. Run .venv/bin/vivit-tackle, or activate the environment with: . .venv/bin/activate"
