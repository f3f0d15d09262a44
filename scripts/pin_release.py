"""Write what release e7b1692 promises to tests/fixtures/released, for tests/test_released.py.

The fixtures are made by that commit, and never by a later one:

    git worktree add ../released e7b1692
    PYTHONPATH=../released python scripts/pin_release.py
"""

import argparse
import contextlib
import dataclasses
import inspect
import json
import os
import pickle
import pkgutil
import runpy
import shutil
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import dump_svmlight_file

import comes_nb as cn

FOLDER = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "released"
NAMES = np.array(["hill", "lake", "wood"])
QUICK = ["--epochs", "15", "--hidden", "6", "--lr", "0.05", "--batch-size", "32", "--quiet"]
PRIORS = ["--priors", "0.4,0.4,0.4"]
# Each model's file, the options that read it, and those that train on it.
MODELS = {
    "table": (["table.csv"], PRIORS),
    "sparse": (["sparse.svm"], ["--method", "comes-rl", *PRIORS]),
    "single": (["single.csv"], ["--method", "smile", "--supervision", "single-positive"]),
    "complementary": (["table.csv"], ["--method", "gdf", "--supervision", "complementary"]),
    "pictures": (["album.csv", "--pictures", "album"], ["--backbone", "tiny", *PRIORS]),
}


def signature(function: Any) -> list[dict[str, Any]]:
    """Return each parameter's name, kind and, where it is a plain value, its default."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        entry: dict[str, Any] = {"name": parameter.name, "kind": parameter.kind.name}
        if default is not parameter.empty:
            plain = isinstance(default, None | bool | int | float | str | tuple)
            entry["default"] = repr(default) if plain else None
        described.append(entry)
    return described


def is_method(member: Any) -> bool:
    """Tell a method from a property."""
    return inspect.isfunction(member) or inspect.ismethod(member)


def describe(value: Any) -> dict[str, Any]:
    """Return what a caller can rely on: a signature, a class's members, or a table's keys."""
    if isinstance(value, dict | tuple | list) and all(isinstance(key, str) for key in value):
        return {"keys": list(value)}
    if isinstance(value, cn.Method):
        return {"options": list(value.options), "supervisions": list(value.supervisions)}
    if inspect.isfunction(value):
        return {"parameters": signature(value)}
    if not inspect.isclass(value) or issubclass(value, Exception):
        return {}
    ours = [base for base in value.__mro__ if base.__module__.startswith("comes_nb")]
    fields = [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    members = {name: getattr(value, name) for name in sorted(names - set(fields))}
    return {
        "parameters": signature(value),
        "fields": fields,
        "members": {
            name: {"parameters": signature(member)} if is_method(member) else {}
            for name, member in members.items()
            if not name.startswith("set_") or "_request" not in name  # scikit-learn writes those
        },
    }


def public_names() -> dict[str, dict[str, Any]]:
    """Describe every name in the `__all__` of every public module."""
    found = [module.name for module in pkgutil.walk_packages(cn.__path__, "comes_nb.")]
    modules = [import_module(name) for name in ["comes_nb", *found] if "._" not in name]
    return {
        f"{module.__name__}:{name}": describe(getattr(module, name))
        for module in modules
        for name in getattr(module, "__all__", [])
    }


def flags() -> dict[str, dict[str, Any]]:
    """Describe each argument of each command."""
    parser = import_module("comes_nb.cli")._parser()
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{command} {name}": {
            "position": None if action.option_strings else position,
            "nargs": action.nargs,
            "choices": action.choices,
            "default": action.default,
            "required": action.required,
        }
        for command, own in commands.choices.items()
        for action in own._actions
        for position in [[*own._get_positional_actions(), action].index(action)]
        for name in action.option_strings or [action.dest]
    }


def write_data() -> None:
    """Make up a table, a sparse file, single positives and pictures of the same 80 trails."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3)).round(2)
    truth = X > 0.25
    truth[np.arange(80), X.argmax(axis=1)] = True
    tagged = truth | (rng.random(X.shape) < 0.2)
    tags = [",".join(NAMES[row]) for row in tagged]
    table = pd.DataFrame(X, columns=["climb", "water", "shade"]).assign(
        ground=rng.choice(["rock", "sand", "mud"], 80),
        opened=pd.date_range("2020-01-01", periods=80, freq="11D").strftime("%Y-%m-%d"),
    )
    table.loc[3, "shade"] = np.nan
    table.insert(0, "id", [f"T{i:03}" for i in range(80)])
    table.assign(tags=tags).to_csv("table.csv", index=False)
    table.assign(tags=NAMES[X.argmax(axis=1)]).to_csv("single.csv", index=False)
    wide = np.c_[X.clip(min=0), rng.random((80, 9)).round(1) * (rng.random((80, 9)) < 0.1)]
    dump_svmlight_file(wide, tagged * 1, "sparse.svm", multilabel=True, zero_based=False)
    np.savez_compressed("arrays.npz", X=X, labels=tagged * 1)
    Path("album").mkdir(exist_ok=True)
    photos = [f"{i:02}.png" for i in range(20)]
    for photo, colour in zip(photos, truth * 200 + 20, strict=False):
        Image.new("RGB", (16, 16), tuple(colour.tolist())).save(f"album/{photo}")
    pd.DataFrame({"photo": photos, "tags": tags[:20]}).to_csv("album.csv", index=False)


def outputs(model: Any, X: Any) -> dict[str, Any]:
    """Return what a fitted classifier says of its first rows, and of itself."""
    return {
        "scores": model.decision_function(X)[:12].astype(float).round(6).tolist(),
        "probabilities": model.predict_proba(X)[:12].round(6).tolist(),
        "predictions": model.predict(X)[:12].tolist(),
        "label_names": model.label_names_,
        "priors": model.priors_.tolist(),
        "history": model.history_,
        "report": model.report_,
        "n_features_in": model.n_features_in_,
    }


def write_models() -> dict[str, Any]:
    """Fit and predict with the command line, and return what each model says in Python."""
    main, expected = import_module("comes_nb.cli").main, {}
    for name, (reading, training) in MODELS.items():
        model = f"{name}.safetensors"
        assert main(["fit", *reading, *training, *QUICK, "-o", model]) == 0
        assert main(["predict", model, *reading, "-o", f"{name}.predictions.csv"]) == 0
        data = cn.load(reading[0], pictures="album" if name == "pictures" else None)
        expected[name] = outputs(cn.load_model(model), data) | {"reading": reading}
    return expected


def write_pickles() -> dict[str, Any]:
    """Pickle MLML, which has no other storage, and `auto` on a DataFrame."""
    table, arrays = pd.read_csv("table.csv"), np.load("arrays.npz")
    frame, tags = table.drop(columns=["id", "tags"]), table.tags.str.get_dummies(",")
    single = np.eye(3, dtype=int)[arrays["X"].argmax(axis=1)]
    auto = cn.ComesClassifier(priors=[0.4] * 3, epochs=15, hidden=6, lr=0.05, random_state=0)
    mlml = cn.ComesClassifier("mlml", supervision="single-positive", random_state=0)
    expected = {}
    for name, model, X, y in [("auto", auto, frame, tags), ("mlml", mlml, arrays["X"], single)]:
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model.fit(X, y), protocol=5))
        expected[name] = outputs(model, X) | {"parameters": model.get_params()}
    return expected


def write_runs() -> list[dict[str, Any]]:
    """Record a run of a built-in method and of each of a user's own."""
    shutil.rmtree("runs", ignore_errors=True)
    runs = runpy.run_path("own_methods.py", run_name="__main__")["runs"]("arrays.npz")
    results = import_module("comes_nb.experiments.runner").run_grid(runs, "runs")
    assert (results.status == "ok").all(), results.reason
    return results.to_dict("records")


def write_json(path: str, entries: dict[str, Any]) -> None:
    """Write one entry on each line."""
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def main() -> None:
    """Write every fixture, if the package on the path is the release."""
    head = ["git", "-C", cn.__path__[0], "rev-parse", "HEAD"]
    if not subprocess.check_output(head, text=True).startswith("e7b1692"):
        raise SystemExit(f"{cn.__path__[0]} is not release e7b1692; see this script's docstring")
    with tempfile.TemporaryDirectory() as cache, contextlib.chdir(FOLDER):
        os.environ["COMES_NB_CACHE"] = cache
        write_json("names.json", public_names())
        write_json("flags.json", flags())
        write_data()
        write_json("expected.json", write_models() | write_pickles() | {"runs": write_runs()})


if __name__ == "__main__":
    main()
