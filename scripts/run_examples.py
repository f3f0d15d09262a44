"""Run the examples on pages of the manual, and write their output into the pages.

    python scripts/run_examples.py docs/tutorial.md

A page's `python` and `sh` blocks run in order, in a new folder that holds the files of
example_files.py. A `text` block right after an example holds its output: what it printed and, as
in a notebook, the value of its last line.

A page that needs more has a file of its name in tests/pages/, which may define these:

    prepare()               makes further files, and may return a dict of Python names
    before(example, names)  does what the reader does between two examples, such as fill in a sheet
    check(names)            asserts something about the results, after the last example
    TESTED_ELSEWHERE        {how a command or a Python block begins: where it is tested instead}
"""

import argparse
import ast
import io
import os
import re
import runpy
import shlex
import subprocess
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

from example_files import write_files

from comes_nb.cli.arguments import main as comes_nb

CLONE = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?",
    flags=re.MULTILINE | re.DOTALL,
)


def run_python(code: str, names: dict[str, Any], show_value: bool) -> None:
    """Run a block of Python, and print the value of its last line if asked to."""
    block = ast.parse(code)
    last = block.body[-1]
    if not (show_value and isinstance(last, ast.Expr)):
        exec(code, names)
        return
    block.body.pop()
    exec(compile(block, "example", "exec"), names)
    value = eval(compile(ast.Expression(last.value), "example", "eval"), names)
    if value is not None:
        print(repr(value))


def run_command(line: str) -> None:
    """Run one line of a shell. This package's command runs in this process, which is quicker."""
    words = shlex.split(line, comments=True)
    if words[:1] == ["comes-nb"] and not {"|", ">"} & set(words):
        status = comes_nb(words[1:])
    else:
        done = subprocess.run(line, shell=True, text=True, capture_output=True)
        print(done.stdout + done.stderr, end="")
        status = done.returncode
    if status:
        raise RuntimeError(f"it ended with status {status}")


def output_of(example: re.Match[str], names: dict[str, Any], skipped: tuple[str, ...]) -> str:
    """Run an example, and return what a reader would see."""
    code = example["code"]
    seen = io.StringIO()
    try:
        with redirect_stdout(seen), redirect_stderr(seen):
            if example["language"] == "sh":
                for line in code.replace("\\\n", " ").splitlines():
                    if not line.startswith(skipped):
                        run_command(line)
            else:
                run_python(code, names, show_value=example["output"] is not None)
    except (Exception, SystemExit) as error:
        raise RuntimeError(f"this example failed:\n{code}{seen.getvalue()}") from error
    # A progress bar redraws its line after a carriage return, and is no part of the result.
    lines = [line.rstrip() for line in seen.getvalue().split("\n") if "\r" not in line]
    return "\n".join(lines).strip("\n") + "\n"


def with_outputs(page: Path, folder: Path) -> str:
    """Run a page's examples in an empty folder, and return the page with their present output."""
    extras_file = CLONE / "tests/pages" / f"{page.stem}.py"
    extras = runpy.run_path(str(extras_file)) if extras_file.exists() else {}
    skipped = tuple(extras.get("TESTED_ELSEWHERE", ()))
    text = page.read_text("utf-8")
    names: dict[str, Any] = {"__name__": "__main__"}

    def rewritten(example: re.Match[str]) -> str:
        if example["language"] == "python" and example["code"].startswith(skipped):
            return example[0]
        if "before" in extras:
            extras["before"](example["code"], names)
        output = output_of(example, names, skipped)
        if example["output"] is None:
            return example[0]
        return f"```{example['language']}\n{example['code']}```\n\n```text\n{output}```\n"

    with chdir(folder), mock.patch.dict(os.environ, COMES_NB_CACHE=str(folder / "cache")):
        write_files(Path())
        if "prepare" in extras:
            names.update(extras["prepare"]() or {})
        current = EXAMPLE.sub(rewritten, text)
        if "check" in extras:
            extras["check"](names)
    return current


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", nargs="+", type=Path)
    for path in parser.parse_args().pages:
        with tempfile.TemporaryDirectory() as scratch:
            path.write_text(with_outputs(path, Path(scratch)), "utf-8", newline="\n")
