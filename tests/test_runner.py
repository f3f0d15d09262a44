"""One grid, however it is run, gives one table; and no stale run is ever reused."""

import json
import runpy
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

import comes_nb as cn
from comes_nb.experiments.definitions import fingerprint
from comes_nb.experiments.protocols import grid
from comes_nb.experiments.reports import comparison_table
from comes_nb.experiments.runner import run_grid
from comes_nb.experiments.store import Store
from comes_nb.experiments.summaries import summarise
from comes_nb.experiments.trials import Run, Source

GRID = 'grid(["digits"], ["bce", "comes-hl", "comes-rl"], 4, settings={"epochs": 8})'
RUNS = eval(GRID, {"grid": grid})
ONE = Run("digits", "bce", settings={"epochs": 1})


def table(results):
    assert (results.status == "ok").all()
    return comparison_table("grid", summarise(results)).frame.to_csv()


def records(folder):
    return sorted(folder.rglob("*.json"))


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return table(run_grid(RUNS, tmp_path_factory.mktemp("serial")))


def test_parallel(serial, tmp_path):
    assert table(run_grid(RUNS, tmp_path, jobs=2)) == serial


def test_killed_then_resumed(serial, tmp_path):
    program = (
        "import sys; from comes_nb.experiments.protocols import grid; "
        f"from comes_nb.experiments.runner import run_grid; run_grid({GRID}, sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path]) as process:
        try:
            wait_for(lambda: len(records(tmp_path)) >= 2 or process.poll() is not None)
        finally:
            process.kill()
    kept = {path: path.stat().st_mtime_ns for path in records(tmp_path)}
    assert 2 <= len(kept) < len(RUNS)
    assert table(run_grid(RUNS, tmp_path)) == serial
    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())


def test_dask_with_a_worker_killed(serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    store, workers, done_at_kill = tmp_path / "runs", [], []
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += ["--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard"]

        def kill_one():
            wait_for(lambda: len(records(store)) >= 2)
            workers[0].kill()
            done_at_kill.append(len(records(store)))

        try:
            for name in "ab":  # each in a folder of its own, with no path to the store
                (tmp_path / name).mkdir()
                workers.append(
                    subprocess.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL)
                )
            wait_for(lambda: len(cluster.scheduler.workers) == 2)
            killer = threading.Thread(target=kill_one, daemon=True)
            killer.start()
            results = run_grid(RUNS, store, scheduler=address)
            killer.join()
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert done_at_kill[0] < len(RUNS) and table(results) == serial


def test_a_changed_setting_or_data_trains_again(tmp_path):
    data = cn.load("digits")
    flipped = replace(data, labels=data.labels[::-1])
    own = replace(ONE, data=Source("own", lambda: data))
    changes = [
        own,
        replace(own, settings={"epochs": 2}),
        replace(own, seed=1),
        replace(own, labels="case-a", rate=0.1),
        replace(own, data=Source("own", lambda: flipped)),
    ]
    for count, run in enumerate(changes, 1):
        run_grid([run], tmp_path)
        assert len(records(tmp_path)) == count
    run_grid(changes, tmp_path)
    assert len(records(tmp_path)) == len(changes)


METHOD = '''
import torch
POWER = 2
def helper(x):
    return x.abs() ** POWER
class Loss(torch.nn.Module):
    weight = 1.0
    def __init__(self, scale=3):
        super().__init__()
        self.scale = scale
    def forward(self, logits, labels):
        """Some words."""
        return self.weight * self.scale * helper(logits - labels).mean()
make = lambda task: Loss()
'''


@pytest.mark.parametrize(
    "old, new, same",
    [
        ("Some words.", "Other words.", True),
        ("def helper(x):", "# a comment\n\ndef helper(x: torch.Tensor):", True),
        ("POWER = 2", "POWER = 1", False),
        ("x.abs()", "x.relu()", False),
        ("weight = 1.0", "weight = 2.0", False),
        ("scale=3", "scale=4", False),
        (".mean()", ".median()", False),
        ("Loss()\n", "Loss(5)\n", False),
    ],
)
def test_a_changed_definition_trains_again(tmp_path, old, new, same):
    for name, source in {"first": METHOD, "second": METHOD.replace(old, new)}.items():
        (tmp_path / f"{name}.py").write_text(source)
        make = runpy.run_path(str(tmp_path / f"{name}.py"), run_name="__main__")["make"]
        assert (
            run_grid([replace(ONE, method=cn.Method("own", loss=make))], tmp_path).status[0] == "ok"
        )
    assert len(records(tmp_path)) == (1 if same else 2)


def test_closures_are_part_of_a_definition():
    def scaled(factor):
        return lambda value: factor * value

    assert fingerprint(scaled(1)) == fingerprint(scaled(1)) != fingerprint(scaled(2))


def test_a_failed_run_is_shown(tmp_path):
    results = run_grid([ONE, replace(ONE, method="comes-hl", settings={"lr": 1e30})], tmp_path)
    text = comparison_table("grid", summarise(results)).markdown()
    assert "| COMES-HL | failed |" in text and "diverged" in text


def test_records_serve_without_the_data(tmp_path):
    def gone():
        raise FileNotFoundError("gone")

    first = run_grid([replace(ONE, data=Source("own", lambda: cn.load("digits")))], tmp_path)
    later = run_grid(
        [replace(ONE, data=Source("own", gone), fold=fold) for fold in (0, 1)], tmp_path
    )
    assert list(later.status) == ["ok", "not run"]
    assert later.average_precision[0] == first.average_precision[0]


def test_a_newer_record_is_refused(tmp_path):
    run_grid([ONE], tmp_path)
    (path,) = records(tmp_path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(ValueError, match="upgrade"):
        run_grid([ONE], tmp_path)


def test_users_text_stays_text_in_tables(tmp_path):
    results = run_grid([replace(ONE, tags={"method": "=SUM(A1) a_b & <c>"})], tmp_path)
    comparison_table("grid", summarise(results)).save(tmp_path / "t")
    assert "'=SUM(A1)" in (tmp_path / "t.csv").read_text()
    assert r"a\_b \& \textless{}c" in (tmp_path / "t.tex").read_text()
    assert "<c>" not in (tmp_path / "t.md").read_text()


@pytest.mark.parametrize("name", ["mirflickr-5000", "YeastCC"])
def test_the_engine_still_gives_the_recorded_results(data_folder, pytestconfig, tmp_path, name):
    """If this fails after a change to the shared engine, raise ENGINE and rerun the grids."""
    runs = grid([name], ["comes-hl"], 1)
    recorded = run_grid(runs, Store(tmp_path, [pytestconfig.rootpath / "figures/runs"]))
    assert not records(tmp_path), "no committed record has this run's key"
    again = run_grid(runs, tmp_path)
    for metric in ("average_precision", "ranking_loss", "hamming_loss"):
        # Another processor rounds differently, and 200 epochs magnify that.
        assert again[metric][0] == pytest.approx(recorded[metric][0], abs=0.01)
