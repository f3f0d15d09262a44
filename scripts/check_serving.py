"""Follow docs/deploying.md in a new environment, with a model that this environment trains.

python scripts/check_serving.py
"""

import json
import re
import shlex
import socket
import subprocess
import time
import venv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
from example_files import write_files

import comes_nb as cn

CLONE = Path(__file__).resolve().parents[1]
PAGE = (CLONE / "docs" / "deploying.md").read_text("utf-8")
STARTING_SECONDS = 120  # a server starts in two, unless the machine is very busy


def documented(beginning: str) -> list[list[str]]:
    """Return the words of each of the page's commands that begin in some way."""
    lines = PAGE.replace("\\\n", " ").splitlines()
    return [shlex.split(line) for line in lines if line.startswith(beginning)]


def post(url: str, rows: object) -> tuple[int, Any]:
    """Send rows to the service, and return the status and the answer."""
    request = Request(url, json.dumps(rows).encode(), {"Content-Type": "application/json"})
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=STARTING_SECONDS) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        return error.code, json.load(error)


@contextmanager
def service(python: Path, folder: Path) -> Iterator[str]:
    """Run the page's recipe on a free port of this machine, and yield its address."""
    (recipe,) = re.findall(r"```python\n(.*?)```", PAGE, flags=re.DOTALL)
    (folder / "service.py").write_text(recipe, "utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    (command,) = documented("uvicorn")
    command[command.index("--port") + 1] = port
    server = subprocess.Popen([python, "-m", *command, "--log-level", "warning"], cwd=folder)
    url = f"http://127.0.0.1:{port}/tags"
    deadline = time.monotonic() + STARTING_SECONDS
    try:
        while True:
            try:
                post(url, [])
                break
            except URLError:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("the service did not start") from None
                time.sleep(0.2)
        yield url
    finally:
        server.terminate()
        server.wait()


def train(folder: Path) -> cn.ComesClassifier:
    """Write the example files, and a model of them, into a folder."""
    write_files(folder)
    model = cn.ComesClassifier(random_state=0).fit(cn.load(folder / "tickets.csv"))
    model.save(folder / "model.safetensors")
    return model


def check_predictions(python: Path, folder: Path, model: cn.ComesClassifier) -> None:
    """Assert that another Python's command and service predict what `model` does."""
    new = pd.read_csv(folder / "new.csv")
    expected = model.predict_tags(new)

    program = "import sys; from comes_nb.cli.arguments import main; sys.exit(main())"
    (command,) = documented("comes-nb predict")
    subprocess.run([python, "-c", program, *command[1:], "--explain"], cwd=folder, check=True)
    tagged = pd.read_csv(folder / "tagged.csv", keep_default_na=False)
    assert tagged["predicted_tags"].tolist() == [";".join(tags) for tags in expected]

    rows = new.to_dict("records")
    (curl,) = documented("curl")
    with service(python, folder) as url, ThreadPoolExecutor(4) as threads:
        assert post(url, rows) == (200, expected)
        assert post(url, json.loads(curl[-1])) == (200, [["billing"]])
        answers = threads.map(lambda row: post(url, [row]), rows[:20])
        assert list(answers) == [(200, [tags]) for tags in expected[:20]]
        status, answer = post(url, [{"subject": "I was charged twice"}])
        assert status == 422 and "'text'" in answer["detail"]


def main() -> None:
    """Install into a new environment, and predict there."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = train(folder)
        venv.create(folder / "environment", with_pip=True)
        python = folder / "environment" / "bin" / "python"
        for command in documented("pip install"):
            subprocess.run([python, "-m", *command, "--quiet"], cwd=CLONE, check=True)
        subprocess.run([python, "-m", "pip", "check"], check=True)
        assert not list(folder.glob("environment/lib/*/site-packages/torch"))
        inspect = [str(python.with_name("comes-nb")), "inspect", "model.safetensors"]
        subprocess.run(inspect, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        check_predictions(python, folder, model)
        files = [path for path in (folder / "environment").rglob("*") if path.is_file()]
        megabytes = sum(path.stat().st_size for path in files) / 1e6
    print(f"The serving install works, and takes {megabytes:.0f} MB.")


if __name__ == "__main__":
    main()
