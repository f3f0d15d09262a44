#!/usr/bin/env bash
# Fail unless comes_nb/ is exactly what the notebooks export, and the notebooks are clean.
# Works on a copy, so that nothing in the clone is touched.
set -euo pipefail
clone=$(cd "$(dirname "$0")/.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

cp -r "$clone/nbs" "$clone/pyproject.toml" "$copy"
cd "$copy"
nbdev-clean
nbdev-export
for folder in nbs comes_nb; do
  diff -ru -x __pycache__ -x .ipynb_checkpoints "$clone/$folder" "$folder" || {
    echo "$folder/ is out of date: run 'make export', and delete modules that no notebook writes" >&2
    exit 1
  }
done
echo "Notebooks and modules are in sync."
