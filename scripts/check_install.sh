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
phrases = {"billing": "I was charged twice", "login": "I cannot sign in", "outage": "the site is down"}
tickets = [
    (f"T{i:03}", f"Hello, {phrases[a]} and {phrases[b]} since day {i}.", ",".join({a, b}))
    for i, (a, b) in enumerate([(a, b) for a in phrases for b in phrases] * 20)
]
pd.DataFrame(tickets, columns=["id", "text", "tags"]).to_csv("tickets.csv", index=False)
PYTHON
  environment/bin/comes-nb fit digits.csv --labels tags --epochs 3 --quiet -o model.safetensors
  environment/bin/comes-nb predict model.safetensors digits.csv -o predictions.csv
  test "$(wc -l < predictions.csv)" -eq 2001

  environment/bin/comes-nb review tickets.csv -o sheet.xlsx --rows 60
  environment/bin/python - <<'PYTHON'
import openpyxl

book = openpyxl.load_workbook("sheet.xlsx")
(answers,) = (column for column in book.active.columns if "true_tags" in str(column[0].value))
for cell in answers[1:]:
    cell.value = "ok"
book.save("sheet.xlsx")
PYTHON
  environment/bin/comes-nb fit tickets.csv --truth sheet.xlsx --report report.html -o model.safetensors
  grep -q "true labels of 60 rows" report.html
  environment/bin/comes-nb inspect model.safetensors | grep "text (text)"
  environment/bin/comes-nb predict model.safetensors tickets.csv -o predictions.csv
  grep -q '^"T000",.*,"billing",' predictions.csv

  environment/bin/comes-nb notebooks copy
  test -f copy/nbs/theory/01_lemma1.ipynb
  test -d copy/figures/runs
  environment/bin/comes-nb reproduce "$@"
  ls quick-figures/*.md > /dev/null
  rm -rf environment quick-figures copy model.safetensors predictions.csv sheet.xlsx report.html
done
echo "Both installs work."
