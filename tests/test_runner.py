"""One grid, however it is run, gives one table; and no stale run is ever reused."""

import functools
import hashlib
import json
import os
import runpy
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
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
from comes_nb.experiments.trials import Run, Source, Trial
from comes_nb.methods import registry

GRID = 'grid(["digits"], ["bce", "comes-hl", "comes-rl"], 4, settings={"epochs": 8})'
RUNS = eval(GRID, {"grid": grid})
ONE = Run("digits", "bce", settings={"epochs": 1})


def table(results):
    assert (results.status == "ok").all()
    return comparison_table("grid", summarise(results)).frame.to_csv()


def records(folder):
    """The whole lines of a store, which may be in the middle of a write."""
    texts = (path.read_text() for path in sorted(folder.glob("*.jsonl")))
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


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


def test_a_worker_ends_with_its_caller_though_its_parent_never_changes():
    """As on Windows. Here the worker's parent is this test, which outlives the caller."""
    sleep = "import time; time.sleep(600)"
    with subprocess.Popen([sys.executable, "-c", sleep]) as caller:
        watch = f"from comes_nb.experiments import workers; workers._end_with({caller.pid})"
        command = [sys.executable, "-u", "-c", f"{watch}; print('watching'); {sleep}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            try:
                assert worker.stdout.readline() == "watching\n"
                time.sleep(0.2)
                assert worker.poll() is None
                caller.kill()
                assert worker.wait(timeout=60) == 1
            finally:
                caller.kill()
                worker.kill()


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
    kept = records(tmp_path)
    assert 2 <= len(kept) < len(RUNS)
    assert table(run_grid(RUNS, tmp_path)) == serial
    assert records(tmp_path)[: len(kept)] == kept and len(records(tmp_path)) == len(RUNS)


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


def test_a_source_that_knows_its_digest_but_lacks_its_files_is_not_run(tmp_path):
    def gone():
        raise FileNotFoundError("ask its owner")

    results = run_grid([replace(ONE, data=Source("own", gone, digest=lambda: "0"))], tmp_path)
    assert (results.status[0], results.reason[0]) == ("not run", "ask its owner")


def test_a_newer_record_is_refused(tmp_path):
    run_grid([ONE], tmp_path)
    (tmp_path / "digits.jsonl").write_text(json.dumps(records(tmp_path)[0] | {"format": 3}))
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
    (tmp_path / "digits.jsonl").write_text(DAMAGE[damage](records(tmp_path)[0]))  # no line end
    with pytest.warns(UserWarning, match="line 1 of .*digits.jsonl is damaged"):
        again = run_grid([ONE], tmp_path, fresh=fresh)
        (found,) = Store(tmp_path).records()
    assert again.average_precision[0] == first.average_precision[0]
    assert found["run"] == describe(ONE)


def made_up(fold, seed=0):
    run = describe(replace(ONE, fold=fold, seed=seed))
    outcome = {"status": "ok", "results": {"long": "x" * 20_000}, "finished": "2026-01-01"}
    return {"run": run, "data_digest": "0", **outcome}


def test_parallel_writers_lose_nothing(tmp_path):
    def write(seed):
        for fold in range(10):
            Store(tmp_path).put(made_up(fold, seed))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert len(list(Store(tmp_path).records())) == len(records(tmp_path)) == 80


def test_git_merges_the_records_of_two_branches(tmp_path, pytestconfig):
    def git(*words):
        user = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run(["git", *user, *words], cwd=tmp_path, check=True, capture_output=True)

    def commit(fold):
        store.put(made_up(fold))
        git("add", ".")
        git("commit", "--no-verify", "-m", f"Fold {fold}")

    store = Store(tmp_path / "figures/runs")
    shutil.copy(pytestconfig.rootpath / ".gitattributes", tmp_path)
    git("init", "-b", "ours")
    commit(0)
    git("branch", "theirs")
    commit(1)
    git("checkout", "theirs")
    commit(2)
    git("merge", "--no-verify", "--no-edit", "ours")
    assert sorted(record["run"]["fold"] for record in store.records()) == [0, 1, 2]


def test_a_file_for_each_run_still_opens_and_packs(tmp_path):
    first = run_grid([ONE], tmp_path / "new")
    (record,) = records(tmp_path / "new")
    run = record["run"] | {"definition": "164b7d669830781f"}  # BCE, as format 1 has it
    key = hashlib.sha256(json.dumps(run, sort_keys=True).encode()).hexdigest()[:14]
    path = tmp_path / f"old/digits/bce/{key}-{record['data_digest']}.json"
    path.parent.mkdir(parents=True)
    parts = {name: part for name, part in record.items() if name not in ("key", "tags")}
    path.write_text(json.dumps(parts | {"format": 1, "run": run}, indent=1))
    store = Store(tmp_path / "old")
    assert run_grid([ONE], store).equals(first) and not records(tmp_path / "old")
    store.keep_only(store.records())
    assert run_grid([ONE], store).equals(first) and not path.exists()


def test_a_record_holds_its_cost_and_device(tmp_path):
    results = run_grid(
        [replace(ONE, measure=lambda trial: {"slept": time.sleep(0.3)})], tmp_path, device="cpu"
    )
    assert records(tmp_path)[0]["device"] == "cpu"
    assert 0 <= results.cpu_seconds[0] < results.seconds[0] - 0.2
    with pytest.raises(ValueError, match="unknown device"):
        run_grid([ONE], tmp_path, device="abacus")


def test_a_run_can_name_the_supervision(tmp_path):
    run = replace(ONE, measure=lambda trial: {"told": trial.supervision})
    results = run_grid([run, replace(run, supervision="single-positive")], tmp_path)
    assert list(results.told) == ["candidate", "single-positive"]


@pytest.mark.parametrize(
    "method, said, told",
    [("auto", None, "noisy"), ("auto", "candidate", "candidate"), ("bce", None, "candidate")],
)
def test_an_unsaid_supervision_is_the_estimators(method, said, told):
    data = replace(cn.load("digits"), supervision=said)
    assert Trial(Run("digits", method, supervision="unsaid"), data).supervision == told


def test_grouped_folds_keep_copies_together():
    X = np.tile(np.random.default_rng(0).normal(size=(200, 20)), (2, 1))
    data = cn.Dataset(X, (X[:, :3] > 0).astype(np.uint8))
    for grouped in (True, False):
        trial = Trial(Run("twice", "bce", validation=0.2, grouped=grouped), data)
        parts = [set(rows % 200) for rows in (trial.train, trial.validation, trial.test)]
        assert all(parts) and (sum(map(len, parts)) == 200) == grouped


OWN_MODULE = """
import os, sys, time, comes_nb
from pathlib import Path

def loss(task):
    Path(str(os.getpid())).write_text(f"{sys.executable} {task.runtime.device}")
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
    program = "import sys; from comes_nb.cli.arguments import main; sys.exit(main())"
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
    for record in Store(pytestconfig.rootpath / "figures/runs").records():
        run = Run(name, "comes-hl", settings=record["run"]["settings"])
        if record["run"]["data"] == name and describe(run) == record["run"]:
            break
    else:
        pytest.fail("no committed record is of a plain run on fold 0")
    recorded, again = record["results"], run_grid([run], tmp_path)
    for metric in ("average_precision", "ranking_loss", "hamming_loss"):
        # Another processor rounds differently, and 200 epochs magnify that.
        assert again[metric][0] == pytest.approx(recorded[metric], abs=0.01)


def test_a_notebook_s_cached_function_reaches_the_workers(tmp_path):
    def answer():
        return 42

    answer.__module__ = "__main__"  # as in a notebook
    cached = functools.cache(answer)
    measured = [replace(ONE, fold=fold, measure=lambda _: {"answer": cached()}) for fold in (0, 1)]
    assert run_grid(measured, tmp_path, jobs=2)["answer"].tolist() == [42, 42]
