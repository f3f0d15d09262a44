#!/usr/bin/env bash
# Run the tests with the lowest version of each requirement that settings.ini allows.
#
#   scripts/check_floors.sh [--light] [ARGUMENTS FOR PYTEST]
#
# The floors are installed into a folder that comes first on the path of the project's own
# environment, which `make test` makes. --light leaves PyTorch as it is, and saves gigabytes.
# Set FLOORS to a folder to keep them for the next run.
set -euo pipefail
cd "$(dirname "$0")/.."
python=.venv/bin/python

left_as_is='^$'
if [ "${1:-}" = --light ]; then
  left_as_is='^torch'
  shift
fi
if [ -z "${FLOORS:-}" ]; then
  FLOORS=$(mktemp -d)
  trap 'rm -rf "$FLOORS"' EXIT
fi

pins=$("$python" -c '
from configparser import ConfigParser
settings = ConfigParser()
settings.read("settings.ini", encoding="utf-8")
print(settings["DEFAULT"]["requirements"].replace(">=", "=="))' | grep -v -e "$left_as_is" -e '^$')
if [ "$pins" != "$(cat "$FLOORS/pins.txt" 2> /dev/null)" ]; then
  # shellcheck disable=SC2086  # one argument for each requirement
  "$python" -m pip install --quiet --no-warn-conflicts --no-compile --upgrade --target "$FLOORS" $pins
  echo "$pins" > "$FLOORS/pins.txt"
fi

# The optional Hugging Face libraries need newer versions than these, so their tests are skipped.
echo 'import sys
sys.modules.update(transformers=None, sentence_transformers=None, datasets=None)' > "$FLOORS/sitecustomize.py"

if [ $# -eq 0 ]; then
  set -- --ignore tests/test_notebooks.py
fi
export PYTHONPATH="$FLOORS" OMP_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
"$python" -m pytest --quiet "$@"
