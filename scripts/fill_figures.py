"""Copy measured figures from the tables in figures/ into the README, docs/ and notebooks' prose.

A figure is tied to its source by a comment that follows it, and keeps the decimals that it has:

    0.834<!--table2 YeastCC;BCE;average_precision-->    the mean, in the one such row of table2.csv
    0.487<!--table2:published_mean data=YeastCC;BCE;average_precision-->    another column
    0.51<!--min table2 Yeast*;BCE;average_precision-->    min, max, mean, sum or count of many rows
    0.02<!--table2 YeastCC;GDF;coverage - table2 YeastCC;BCE;coverage-->    a difference; or /
    83.4<!--table3 scene-pictures;case-a;BCE * 100-->    times a constant; a % sign implies * 100

Conditions are separated by semicolons. Each is `column=value`, or a value that any column may hold;
a final * stands for any ending. The table `published` holds the papers' own figures.
"""

import argparse
import csv
import math
import operator
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

CLONE = Path(__file__).resolve().parents[1]
SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "sum": sum,
}
OPERATORS = {"-": operator.sub, "/": operator.truediv, "*": operator.mul}

CODE = r"```[\s\S]*?```|`[^`\n]*`"
SIGN = r"(?<![\w>%])[-−+]"  # not the hyphen of a range
NUMBER = r"\d+(?:,\d{3})*(?:\.(?P<decimals>\d+))?"
TIE = rf"(?P<sign>{SIGN})?(?P<number>{NUMBER})(?P<unit>[%×]?\**)<!--(?P<source>.+?)-->"
MEASURED = r"(?<![\w./])\d+\.\d{3,}(?!\w|\.\d)|\d+\.\d+(?= ±)|(?<=± )\d+\.\d+"


def holds(row: dict[str, str], condition: str) -> bool:
    """Say whether a row meets one condition."""
    column, _, wanted = condition.partition("=")
    cells, wanted = ([row[column]], wanted) if column in row else (list(row.values()), condition)
    if wanted.endswith("*"):
        return any(cell.startswith(wanted[:-1]) for cell in cells)
    return wanted in cells


def look_up(source: str, clone: Path) -> float:
    """Return a constant, or the figure that `[summary] table[:column] conditions` names."""
    if re.fullmatch(r"[\d.]+", source):
        return float(source)
    summary, _, rest = source.partition(" ")
    if summary not in (*SUMMARIES, "count"):
        summary, rest = "", source
    table = re.split("[ :]", rest)[0]
    path = clone / ("nbs/experiments" if table == "published" else "figures") / f"{table}.csv"
    if not path.is_file():
        raise ValueError(f"there is no table {path.relative_to(clone).as_posix()}")
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))

    rest, column = rest.removeprefix(table), "published_mean" if table == "published" else "mean"
    if rest.startswith(":"):  # a column's name may hold spaces, so take the longest that fits
        fitting = [name for name in rows[0] if f"{rest} ".startswith(f":{name} ")]
        column = max(fitting, key=len, default=rest[1:])
        rest = rest.removeprefix(f":{column}")
    if column not in rows[0] and summary != "count":
        raise ValueError(f"{path.name} has no column {column!r}, only {', '.join(rows[0])}")
    conditions = [part.strip() for part in rest.split(";") if part.strip()]
    chosen = [row for row in rows if all(holds(row, condition) for condition in conditions)]
    if not chosen or (len(chosen) > 1 and not summary):
        raise ValueError(f"{len(chosen)} rows of {path.name} match")
    if summary == "count":
        return len(chosen)
    values = [float(row[column] or "nan") for row in chosen]
    if not all(map(math.isfinite, values)):
        raise ValueError(f"a matching row of {path.name} has no {column}")
    return SUMMARIES[summary or "sum"](values)


def evaluate(source: str, clone: Path) -> float:
    """Return the value of a comment, whose operators apply from left to right."""
    first, *rest = re.split(r" ([-/*]) ", source.strip())
    value = look_up(first, clone)
    for symbol, operand in zip(rest[::2], rest[1::2], strict=True):
        value = OPERATORS[symbol](value, look_up(operand, clone))
    return value


def fill(text: str, clone: Path = CLONE) -> str:
    """Return a page with each tied figure rewritten from its source."""

    def rewrite(tie: re.Match[str]) -> str:
        if tie["source"] is None:  # code
            return tie[0]
        try:
            value = evaluate(tie["source"], clone) * (100 if "%" in tie["unit"] else 1)
        except ValueError as error:
            raise ValueError(f"<!--{tie['source']}-->: {error}") from None
        decimals, commas = len(tie["decimals"] or ""), "," * ("," in tie["number"])
        sign = "−" if round(value, decimals) < 0 else "+" * (tie["sign"] == "+")
        return f"{sign}{abs(value):{commas}.{decimals}f}{tie['unit']}<!--{tie['source']}-->"

    return re.sub(f"{CODE}|{TIE}", rewrite, text)


def untied(text: str, pattern: str = MEASURED) -> list[str]:
    """Return the figures outside code that look measured, but name no source."""
    return re.findall(pattern, re.sub(f"{CODE}|{TIE}", "_", text))


def manual(clone: Path = CLONE) -> list[Path]:
    """Return the pages on which every measured figure must be tied."""
    return [clone / "README.md", *sorted(clone.glob("docs/*.md"))]


def pages(clone: Path = CLONE) -> list[Path]:
    """Return the manual, and the notebooks that tie a figure."""
    notebooks = (p for p in sorted(clone.glob("nbs/**/*.ipynb")) if p.parent.name[0] != ".")
    return manual(clone) + [p for p in notebooks if re.search(TIE, p.read_text("utf-8"))]


def main(arguments: Sequence[str] | None = None) -> None:
    """Rewrite the given pages, or all, and list the figures that are still untied."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*", type=Path)
    problems = []
    for page in parser.parse_args(arguments).pages or pages():
        text = page.read_text("utf-8")
        try:
            filled = fill(text)
        except ValueError as error:
            problems.append(f"{page.name}: {error}")
            continue
        if filled != text:
            page.write_text(filled, "utf-8", newline="\n")
            print(f"Rewrote {page.name}")
        if page.suffix == ".md" and (loose := untied(filled)):
            problems.append(f"{page.name}: no source for {', '.join(loose)}")
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
