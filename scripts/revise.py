"""Record built-in methods and prior estimators in nbs/experiments/revisions.toml.

    python scripts/revise.py smile pooled

A new name gets revision 1. One whose small seeded fit has changed gets the next revision, which
retires its recorded runs. Use --force for a change that so small a fit does not show.
"""

import argparse
import json
import tomllib
from pathlib import Path

from comes_nb.experiments.revisions import same_signature, signature
from comes_nb.methods.registry import get_method
from comes_nb.priors.estimation import PRIOR_ESTIMATORS

TABLE = Path(__file__).resolve().parents[1] / "nbs/experiments/revisions.toml"


def revised(kind: str, name: str, entry: dict, force: bool) -> dict:
    """Return a name's entry as the code is now."""
    found = signature(kind, name)
    rounded = {labels: [float(f"{x:.6g}") for x in values] for labels, values in found.items()}
    holds = all(same_signature(entry[labels], found[labels]) for labels in found if labels in entry)
    if entry and holds and not force:
        return entry | {labels: rounded[labels] for labels in rounded if labels not in entry}
    options = {"options": list(get_method(name).options)} if kind == "methods" else {}
    return {"revision": entry.get("revision", 0) + 1, **options, **rounded}


def main() -> None:
    """Rewrite the entries named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+")
    parser.add_argument("--force", action="store_true", help="raise the revision in any case")
    arguments = parser.parse_args()
    table = tomllib.loads(TABLE.read_text("utf-8"))
    for name in arguments.names:
        kind = "priors" if name in PRIOR_ESTIMATORS else "methods"
        table[kind][name] = revised(kind, name, table[kind].get(name, {}), arguments.force)
        print(f"{name} is at revision {table[kind][name]['revision']}")
    lines = ["# Written by scripts/revise.py; see nbs/api/experiments/revisions.ipynb."]
    for kind, entries in table.items():
        for name, entry in sorted(entries.items()):
            lines += ["", f"[{kind}.{json.dumps(name)}]"]
            lines += [f"{key} = {json.dumps(value)}" for key, value in entry.items()]
    TABLE.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
