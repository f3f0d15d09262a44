"""One grid, however it is run, gives one table; and no stale run is ever reused."""

import json
import os
import runpy
import subprocess
import sys
import threading
import time
from dataclasses import replace

import psutil
import pytest

import comes_nb as cn
from comes_nb.experiments import notebook, workers
from comes_nb.experiments.fingerprint import fingerprint
from comes_nb.experiments.protocols import grid
from comes_nb.experiments.reports import comparison_table
from comes_nb.experiments.runner import run_grid
from comes_nb.experiments.store import Store, describe
from comes_nb.experiments.summaries import summarise
from comes_nb.experiments.trials import Run, Source
from comes_nb.methods import registry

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


def test_a_run_that_kills_its_process_fails_alone(monkeypatch):
    def execute(caller, job, device):  # in place of training, so that workers start quickly
        return os._exit(1) if job[0] == 2 else (job[0], {"status": "ok"})

    monkeypatch.setattr(workers, "_execute_for", execute)
    outcomes = list(workers.execute_all([(i, None, None) for i in range(6)], jobs=2))
    statuses = [outcome["status"] for _, outcome in sorted(outcomes)]
    assert statuses == ["ok", "ok", "failed", "ok", "ok", "ok"]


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
    store, processes, done_at_kill = tmp_path / "runs", [], []
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += ["--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard"]

        def kill_one():
            wait_for(lambda: len(records(store)) >= 2)
            processes[0].kill()
            done_at_kill.append(len(records(store)))

        try:
            for name in "ab":  # each in a folder of its own, with no path to the store
                (tmp_path / name).mkdir()
                processes.append(
                    subprocess.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL)
                )
            wait_for(lambda: len(cluster.scheduler.workers) == 2)
            killer = threading.Thread(target=kill_one, daemon=True)
            killer.start()
            results = run_grid(RUNS, store, scheduler=address)
            killer.join()
        finally:
            for worker in processes:
                worker.kill()
                worker.wait()
    assert done_at_kill[0] < len(RUNS) and table(results) == serial


def test_a_run_that_kills_its_dask_worker_is_recorded_as_failed(tmp_path):
    distributed = pytest.importorskip("distributed")
    fatal = replace(ONE, measure=lambda trial: os._exit(1))
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"allowed_failures": 0},
        silence_logs=50,
    ) as cluster:
        results = run_grid([fatal], tmp_path, scheduler=cluster.scheduler_address)
    assert list(results.status) == ["failed"] and "worker process died" in results.reason[0]
    assert len(records(tmp_path)) == 1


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


DAMAGE = {
    "cut short": lambda record: json.dumps(record)[:100],
    "no object": lambda record: "[]",
    "another run": lambda record: json.dumps(record | {"run": record["run"] | {"fold": 3}}),
    "unknown status": lambda record: json.dumps(record | {"status": "fine"}),
    **{
        f"no {part}": lambda record, part=part: json.dumps(
            {k: v for k, v in record.items() if k != part}
        )
        for part in ("results", "status", "finished", "data_digest")
    },
}


@pytest.mark.parametrize(
    "damage, fresh", [*((name, False) for name in DAMAGE), ("cut short", True)]
)
def test_a_damaged_record_is_trained_again(tmp_path, damage, fresh):
    first = run_grid([ONE], tmp_path)
    (path,) = records(tmp_path)
    path.write_text(DAMAGE[damage](json.loads(path.read_text())))
    with pytest.warns(UserWarning, match=f"{path.name} is damaged"):
        again = run_grid([ONE], tmp_path, fresh=fresh)
    assert again.average_precision[0] == first.average_precision[0]
    assert len(Store(tmp_path).find(describe(ONE))) == 1


def test_a_record_holds_its_cost_and_device(tmp_path):
    results = run_grid(
        [replace(ONE, measure=lambda trial: {"slept": time.sleep(0.3)})], tmp_path, device="cpu"
    )
    assert json.loads(records(tmp_path)[0].read_text())["device"] == "cpu"
    assert 0 <= results.cpu_seconds[0] < results.seconds[0] - 0.2
    with pytest.raises(ValueError, match="unknown device"):
        run_grid([ONE], tmp_path, device="abacus")


def test_a_run_can_name_the_supervision(tmp_path):
    run = replace(ONE, measure=lambda trial: {"told": trial.supervision})
    results = run_grid([run, replace(run, supervision="single-positive")], tmp_path)
    assert list(results.told) == ["candidate", "single-positive"]


OWN_MODULE = """
import os, sys, time, comes_nb
from pathlib import Path

def loss(task):
    Path(str(os.getpid())).write_text(f"{sys.executable} {task.device}")
    os.rename(str(os.getpid()), f"{os.getpid()}.seen")
    time.sleep(600)

METHOD = comes_nb.Method("Mine", loss=loss)
"""


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_module.py").write_text(OWN_MODULE)
    monkeypatch.chdir(tmp_path)


def test_an_imported_method_joins_or_replaces_the_defaults(own_module, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    assert notebook.as_methods("own_module:METHOD", ["bce"]) == ["bce", "mine"]
    assert notebook.as_methods("gdf,own_module:METHOD", ["bce"]) == ["gdf", "mine"]
    with pytest.raises(ValueError, match="cannot import the method 'own_module:OTHER'"):
        notebook.as_methods("own_module:OTHER")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(os.name != "posix", reason="sends SIGTERM")
def test_reproduce_from_the_command_line_until_sigterm(own_module, tmp_path):
    """A user's method is trained by the caller's Python on the chosen device, and all then ends."""
    foreign = tmp_path / "jupyter/kernels/python3"
    foreign.mkdir(parents=True)
    spec = {"argv": ["no-such-python"], "display_name": "Another", "language": "python"}
    (foreign / "kernel.json").write_text(json.dumps(spec))
    program = "import sys; from comes_nb.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "reproduce", "table2", "--out", "out", "--jobs", "2"]
    command += ["--device", "cpu:0", "-p", "methods", "own_module:METHOD,bce"]
    environment = os.environ | {"JUPYTER_PATH": str(tmp_path / "jupyter")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: len(list(tmp_path.glob("*.seen"))) == 2 or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            family = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            _, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert len(family) >= 3 and process.returncode == 130 and "Traceback" not in errors
    wait_for(lambda: not any(map(is_running, family)))
    assert {seen.read_text() for seen in tmp_path.glob("*.seen")} == {f"{sys.executable} cpu:0"}


@pytest.mark.parametrize("folds, written", [(None, "figures"), (1, "figures/custom")])
def test_a_subset_never_overwrites_the_committed_tables(tmp_path, monkeypatch, folds, written):
    monkeypatch.setattr(notebook, "_clone", lambda: tmp_path)
    variables = {"Experiment": notebook.Experiment, "folds": folds, "jobs": 2}  # as papermill sets
    exec("experiment = Experiment('table2', 'paper', None, False, jobs)", variables)
    experiment = variables["experiment"]
    experiment.save_table(comparison_table("grid", summarise(experiment.run([ONE]))))
    assert list(tmp_path.rglob("*.csv")) == [tmp_path / written / "table2.csv"]
    assert len(records(tmp_path / "figures/runs")) == 1


def test_users_text_stays_text_in_tables(tmp_path):
    results = run_grid([replace(ONE, tags={"method": "=SUM(A1) a_b & <c>"})], tmp_path)
    comparison_table("grid", summarise(results)).save(tmp_path / "t")
    assert "'=SUM(A1)" in (tmp_path / "t.csv").read_text()
    assert r"a\_b \& \textless{}c" in (tmp_path / "t.tex").read_text()
    assert "<c>" not in (tmp_path / "t.md").read_text()


@pytest.mark.parametrize("name", ["mirflickr-5000", "YeastCC"])
def test_the_engine_still_gives_the_recorded_results(data_folder, pytestconfig, tmp_path, name):
    """If this fails, raise the revisions of the methods that changed, and rerun their grids."""
    paths = sorted(pytestconfig.rootpath.glob(f"figures/runs/{name}/comes-hl/*.json"))
    for record in (json.loads(path.read_text()) for path in paths):
        run = Run(name, "comes-hl", settings=record["run"]["settings"])
        if describe(run) == record["run"]:
            break
    else:
        pytest.fail("no committed record is of a plain run on fold 0")
    recorded, again = record["results"], run_grid([run], tmp_path)
    for metric in ("average_precision", "ranking_loss", "hamming_loss"):
        # Another processor rounds differently, and 200 epochs magnify that.
        assert again[metric][0] == pytest.approx(recorded[metric], abs=0.01)
