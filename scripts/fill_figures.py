"""Copy measured numbers from the tables in figures/ into the README, docs/ and notebooks' prose.

A whole table stands between two marker lines, and is copied from figures/:

    <!-- table: real_tags -->
    <!-- end of table -->

A number that a sentence quotes is listed in tests/quoted/, in a file whose path is the page's.
Each key is a piece of the sentence with {} for each number, and its value names their sources:

    "a lead of {} (95% interval {} to {})" = ["leads:Lead BCE", "leads:Low BCE", "leads:High BCE"]

A number keeps the decimals that it has on the page. These are the forms of a source:

    table2 YeastCC;BCE;average_precision          the column "mean", in the one row that matches
    table2:published_mean data=YeastCC;BCE        another column
    min table2 Yeast*;BCE;average_precision       min, max, mean, sum or count of many rows
    table2 YeastCC;GDF - table2 YeastCC;BCE       a difference; / gives a ratio
    table3 scene-pictures;case-a;BCE * 100        times a constant; a % sign implies * 100

Conditions are separated by semicolons. Each is `column=value`, or a value that any column may hold;
a final * stands for any ending. The table `published` holds the papers' own numbers.
"""

import argparse
import csv
import math
import operator
import re
import statistics
import tomllib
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
NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
QUOTED = rf"({SIGN})?({NUMBER})(%?)"
TABLE = r"(<!-- table: (\S+) -->\n)[\s\S]*?(<!-- end of table -->)"
# Three decimals, or a mean with its deviation: such a number comes from a measurement.
MEASURED = r"(?<![\w./])\d+\.\d{3,}(?!\w|\.\d)|\d+\.\d+(?= ±)|(?<=± )\d+\.\d+"


def find_table(name: str, suffix: str, clone: Path) -> Path:
    """Return a table's file, from whichever folder of figures/ holds it."""
    folder = clone / ("nbs/experiments" if name == "published" else "figures")
    for place in folder, folder / "studies", folder / "timings":
        if (path := place / f"{name}{suffix}").is_file():
            return path
    raise ValueError(f"there is no table {name}{suffix}")


def holds(row: dict[str, str], condition: str) -> bool:
    """Say whether a row meets one condition."""
    column, _, wanted = condition.partition("=")
    cells, wanted = ([row[column]], wanted) if column in row else (list(row.values()), condition)
    if wanted.endswith("*"):
        return any(cell.startswith(wanted[:-1]) for cell in cells)
    return wanted in cells


def look_up(source: str, clone: Path) -> float:
    """Return a constant, or the number that `[summary] table[:column] conditions` names."""
    if re.fullmatch(r"[\d.]+", source):
        return float(source)
    summary, _, rest = source.partition(" ")
    if summary not in (*SUMMARIES, "count"):
        summary, rest = "", source
    table = re.split("[ :]", rest)[0]
    path = find_table(table, ".csv", clone)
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
    """Return the value of a source, whose operators apply from left to right."""
    first, *rest = re.split(r" ([-/*]) ", source.strip())
    value = look_up(first, clone)
    for symbol, operand in zip(rest[::2], rest[1::2], strict=True):
        value = OPERATORS[symbol](value, look_up(operand, clone))
    return value


def fill_tables(text: str, clone: Path = CLONE) -> str:
    """Return a page with the current table between each pair of marker lines."""

    def copy(marked: re.Match[str]) -> str:
        opening, name, closing = marked.groups()
        lines = find_table(name, ".md", clone).read_text("utf-8").splitlines()
        table = "\n".join(line for line in lines if line.startswith("|"))
        return f"{opening}\n{table}\n\n{closing}"

    return re.sub(f"^{TABLE}", copy, text, flags=re.MULTILINE)


def quotes_of(page: Path, clone: Path = CLONE) -> dict[str, list[str]]:
    """Return the pieces of a page that quote numbers, each with the sources of its numbers."""
    listing = clone / "tests/quoted" / page.relative_to(clone).with_suffix(".toml")
    if not listing.exists():
        return {}
    quotes = tomllib.loads(listing.read_text("utf-8"))
    return {piece: [own] if isinstance(own, str) else own for piece, own in quotes.items()}


def _pattern(piece: str) -> str:
    """Return a pattern for a piece of a sentence, with three groups for each of its numbers."""
    return QUOTED.join(map(re.escape, piece.split("{}")))


def _written_like(value: float, sign: str | None, number: str, percent: str) -> str:
    """Write a value with the sign, commas, decimals and % of the number that it replaces."""
    if percent:
        value *= 100
    decimals = len(number.partition(".")[2])
    commas = "," if "," in number else ""
    if round(value, decimals) < 0:
        sign = "−"
    elif sign != "+":
        sign = ""
    return f"{sign}{abs(value):{commas}.{decimals}f}{percent}"


def fill_quotes(text: str, quotes: dict[str, list[str]], clone: Path = CLONE) -> str:
    """Return a page with each quoted number rewritten from its source."""
    for piece, sources in quotes.items():
        found = list(re.finditer(_pattern(piece), text))
        if len(found) != 1:
            raise ValueError(
                f"{piece!r} must stand once on the page, and stands {len(found)} times"
            )
        if piece.count("{}") != len(sources):
            raise ValueError(f"{piece!r} needs one source for each of its numbers")
        (match,) = found
        filled = piece
        for place, source in enumerate(sources):
            try:
                value = evaluate(source, clone)
            except ValueError as error:
                raise ValueError(f"{source}: {error}") from None
            sign, number, percent = match.groups()[3 * place : 3 * place + 3]
            filled = filled.replace("{}", _written_like(value, sign, number, percent), 1)
        text = text[: match.start()] + filled + text[match.end() :]
    return text


def filled(page: Path, clone: Path = CLONE) -> str:
    """Return what a page's file should hold."""
    text = fill_tables(page.read_text("utf-8"), clone)
    return fill_quotes(text, quotes_of(page, clone), clone)


def unsourced(page: Path, pattern: str = MEASURED, clone: Path = CLONE) -> list[str]:
    """Return the numbers on a page that look measured, but come from no table."""
    text = re.sub(TABLE, "_", page.read_text("utf-8"))
    for piece in quotes_of(page, clone):
        text = re.sub(_pattern(piece), "_", text)
    return re.findall(pattern, re.sub(CODE, "_", text))


def manual(clone: Path = CLONE) -> list[Path]:
    """Return the pages on which every measured number must have a source."""
    return [clone / "README.md", *sorted(clone.glob("docs/*.md"))]


def pages(clone: Path = CLONE) -> list[Path]:
    """Return the manual, the article and the notebooks that quote a number."""
    notebooks = (p for p in sorted(clone.glob("nbs/**/*.ipynb")) if p.parent.name[0] != ".")
    quoting = [p for p in notebooks if quotes_of(p, clone)]
    return manual(clone) + [clone / "nbs/site/article.md"] + quoting


def main(arguments: Sequence[str] | None = None) -> None:
    """Rewrite the given pages, or all, and list the measured numbers that have no source."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*", type=Path)
    problems = []
    for page in parser.parse_args(arguments).pages or pages():
        page = page.resolve()
        try:
            current = filled(page)
        except ValueError as error:
            problems.append(f"{page.name}: {error}")
            continue
        if current != page.read_text("utf-8"):
            page.write_text(current, "utf-8", newline="\n")
            print(f"Rewrote {page.name}")
        if page.suffix == ".md" and (loose := unsourced(page)):
            problems.append(f"{page.name}: no source for {', '.join(loose)}")
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
