#!/usr/bin/env bash
# Install the committed project from a wheel and from a git URL, each in a new environment outside
# the clone and without nbdev, and use it there. Arguments name the experiments to run; by default all.
set -euo pipefail
clone=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export COMES_NB_OFFLINE=1 COMES_NB_DATA="$work/no-data"

git clone --quiet "$clone" source
"${PYTHON:-python3}" -m pip wheel --quiet --no-deps --wheel-dir dist ./source
rm -rf source

for origin in dist/*.whl "git+file://$clone"; do
  echo "== ${origin##*/}"
  "${PYTHON:-python3}" -m venv environment
  environment/bin/pip install --quiet "$origin"
  environment/bin/python - <<'PYTHON'
from importlib.util import find_spec

import pandas as pd

import comes_nb as cn

assert find_spec("nbdev") is None and "site-packages" in cn.__file__
data = cn.load("digits")
tags = [",".join(f"digit {j}" for j in row.nonzero()[0]) for row in data.labels]
pd.DataFrame(data.X).add_prefix("pixel").assign(tags=tags).to_csv("digits.csv", index=False)
PYTHON
  environment/bin/comes-nb fit digits.csv --labels tags --epochs 3 --quiet -o model.safetensors
  environment/bin/comes-nb predict model.safetensors digits.csv -o predictions.csv
  test "$(wc -l < predictions.csv)" -eq 2001
  environment/bin/comes-nb reproduce "$@"
  ls quick-figures/*.md > /dev/null
  rm -rf environment quick-figures model.safetensors predictions.csv
done
echo "Both installs work."
