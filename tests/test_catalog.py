"""The catalog's downloads, against a loopback server, and the real files against their manifest."""

import csv
import hashlib
import os
import threading
from functools import cache, partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from comes_nb.data import catalog
from comes_nb.loading import load


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a loopback server offers as the catalog's only set, "Tiny"."""
    file = tmp_path / "www" / "repo" / "abc" / "a set.mat"
    file.parent.mkdir(parents=True)
    savemat(file, {"data": np.eye(4, 3), "target": np.eye(4, 2)})
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(catalog, "_HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(catalog, "_COMMITS", {"repo": "abc"})
    monkeypatch.setattr(catalog, "_cache", lambda: tmp_path / "cache")
    monkeypatch.setenv("COMES_NB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("COMES_NB_OFFLINE")
    pin(monkeypatch, hashlib.sha256(file.read_bytes()).hexdigest())
    yield file
    server.shutdown()
    server.server_close()


def pin(monkeypatch, checksum):
    file = catalog._File("mat/tiny.mat", "repo", "a set.mat", checksum)
    monkeypatch.setattr(
        catalog, "CATALOG", {"Tiny": catalog.Entry("Tiny", "", "tests only", (file,))}
    )


def test_a_set_is_downloaded_once_with_its_terms(served, capsys):
    assert not catalog.is_present("tiny")
    assert load("TINY").name == "Tiny" and "tests only" in capsys.readouterr().err
    served.unlink()
    assert catalog.is_present("tiny") and load("tiny").X.shape == (4, 3)


def test_a_git_blob_hash_verifies_too(served, monkeypatch):
    served.write_bytes(b"hello\n")
    pin(monkeypatch, "git:ce013625030ba8dba906f756967f9e9ca394464a")  # from git hash-object
    entry = catalog.CATALOG["Tiny"]
    assert not entry.verified and catalog._fetch(entry)[0].read_bytes() == b"hello\n"


@pytest.mark.parametrize("fault", ["changed", "gone", "offline"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(served, tmp_path, monkeypatch, fault):
    if fault == "offline":
        monkeypatch.setenv("COMES_NB_OFFLINE", "1")
    elif fault == "gone":
        served.unlink()
    else:
        served.write_bytes(b"other bytes")
    with pytest.raises(catalog.DataUnavailable, match="a%20set.mat as mat/tiny.mat"):
        load("tiny")
    assert not [path for path in (tmp_path / "data").rglob("*") if path.is_file()]


def test_a_local_file_with_other_bytes_is_refused(served, tmp_path):
    load("tiny")
    savemat(tmp_path / "data" / "mat" / "tiny.mat", {"data": np.eye(5, 3), "target": np.eye(5, 2)})
    with pytest.raises(catalog.DataUnavailable, match="wrong checksum"):
        load("tiny")


def test_a_read_only_folder_sends_downloads_to_the_cache(served, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    load("tiny")
    assert (tmp_path / "cache" / "mat" / "tiny.mat").exists() and catalog.is_present("tiny")


@pytest.fixture(scope="module")
def read():
    """`load`, once for each real set."""
    return cache(load)


@pytest.fixture(scope="module")
def manifest(data_folder):
    with (data_folder / "MANIFEST.tsv").open(encoding="utf-8") as file:
        return {row["local_path"]: row for row in csv.DictReader(file, delimiter="\t")}


def test_the_catalog_is_pinned_as_in_the_manifest(data_folder, manifest):
    with (data_folder / "MANIFEST-2.tsv").open(encoding="utf-8") as text_sets:
        manifest = manifest | {
            r["local_path"]: r for r in csv.DictReader(text_sets, delimiter="\t")
        }
    for file in (
        file for entry in catalog.CATALOG.values() if entry.verified for file in entry.files
    ):
        row = manifest[file.path]
        assert (file.checksum, file.source) == (row["sha256"], row["path_in_repo"])
        assert f"/{row['source_repo']}/{row['commit']}/" in file.url


def test_every_tabular_file_matches_its_manifest_row(data_folder, read, manifest):
    rows = {path: row for path, row in manifest.items() if row["d"]}
    assert len(rows) >= 29
    for path, row in rows.items():
        if path.endswith("_label.csv"):
            data = read(data_folder / "csv/yeast_data.csv", data_folder / path)
        else:
            data = read(data_folder / path)
        features = data.X if data.frame is None else data.frame
        assert [*features.shape, data.labels.shape[1]] == [int(row[k]) for k in "ndq"], path
        truth = data.labels if data.truth is None else data.truth
        assert f"{truth.sum(axis=1).mean():.3f}" == row["mean_true"], path
        if row["mean_candidate"]:
            assert f"{data.labels.sum(axis=1).mean():.3f}" == row["mean_candidate"], path


def test_copies_in_different_formats_agree(data_folder, read):
    @cache
    def rows(path):
        data = read(data_folder / path)
        X = data.X if data.frame is None else data.frame.astype(float)
        X = X.toarray() if sparse.issparse(X) else X
        return sorted(
            row.tobytes() for row in np.hstack([X, data.labels]).astype(float).round(6) + 0.0
        )

    for first, *others in (
        ["mat/yeast.mat", "mulan/yeast/yeast.arff", "meka/Yeast.arff.bz2", "csv/yeast_data.csv"],
        ["mat/corel5k.mat", "mulan/corel5k/Corel5k-sparse.arff"],
        ["mat/flags.mat", "mulan/flags/flags.arff"],
    ):
        for other in others:
            assert rows(first) == rows(other), other
    assert set(rows("libsvm/yeast_test.txt")) < set(rows("mat/yeast.mat"))
    views, arff = (
        read(data_folder / p) for p in ("mat73/emotions.mat", "mulan/emotions/emotions.arff")
    )
    assert np.allclose(views.X, arff.X) and (views.labels == arff.labels).all()


def test_scene_joins_its_two_files(data_folder, read):
    data = read("scene")
    assert data.X.shape == (2407, 294) and data.test_rows.sum() == 1196 and not data.test_rows[0]


@pytest.mark.parametrize(
    ("name", "shape", "test_rows"),
    [
        ("banking", (2071, 48), 0),
        ("goemotions", (54263, 28), 5427),
        ("cooking", (15404, 736), 0),
        ("brighter-ptbr", (4650, 6), 2225),
        ("brighter-deu", (5385, 6), 2593),
    ],
)
def test_text_sets_have_their_published_sizes_and_credit(data_folder, read, name, shape, test_rows):
    data = read(name, encode=False)
    assert data.labels.shape == shape and list(data.frame) == ["text"]
    assert len(data.frame) == shape[0] and np.count_nonzero(data.test_rows) == test_rows
    assert data.notes[-2].startswith("Credit") and "CC BY" in data.notes[-1]
    if data.truth is not None:  # the raters' union holds every agreed label, and more
        assert (data.labels >= data.truth).all() and data.labels.sum() > data.truth.sum()


def test_one_rater_errs_both_ways_within_the_union(data_folder, read):
    union, rater = (read(f"brighter-ptbr{x}", encode=False) for x in ("", "-rater"))
    assert (rater.truth == union.truth).all() and (rater.labels <= union.labels).all()
    assert (rater.labels > rater.truth).any() and (rater.labels < rater.truth).any()


@pytest.mark.parametrize(
    ("name", "shape", "sources", "agreement"),
    [
        ("app-reviews", (1110, 9), 3, (0.59, 0.67)),
        ("mfrc-raters", (2983, 7), 6, (0.42, 0.75)),
        ("mfrc-models", (2983, 7), 3, (0.17, 0.37)),
        ("brighter-ptbr-raters", (4650, 6), 6, (0.6, 0.8)),
    ],
)
def test_sets_with_votes_are_joined_to_their_truth(
    data_folder, read, name, shape, sources, agreement
):
    data = read(name, encode=False)
    votes = data.votes
    assert data.labels.shape == shape and len(votes.names) == sources and data.supervision is None
    for source in range(sources):
        tags, truth = (
            votes.tags[votes.source == source],
            data.truth[votes.row[votes.source == source]],
        )
        assert agreement[0] < 2 * (tags * truth).sum() / (tags.sum() + truth.sum()) < agreement[1]


def test_unfair_tos_has_many_false_tags_and_few_missing_ones(data_folder, read):
    data = read("unfair-tos", encode=False)
    tags = data.votes.tags[data.votes.source == data.votes.names.index("zero-shot")]
    hits = (tags * data.truth).sum()
    assert data.truth.shape == (1000, 8) and data.truth.sum() == 119
    assert (round(hits / tags.sum(), 2), round(hits / 119, 2)) == (0.08, 0.91)
    assert not data.frame["text"].str.contains("The sentence is unfair").any()


@pytest.mark.parametrize(
    ("name", "sites", "surveys", "species"),
    [("species-swi", 11429, 10013, 30), ("species-can", 3573, 14571, 20)],
)
def test_species_have_a_row_for_each_site(data_folder, read, name, sites, surveys, species):
    data = read(name)
    assert data.labels.shape == (sites + surveys, species) and data.test_rows.sum() == surveys
    assert data.labels[~data.test_rows].any(axis=1).all() and np.isfinite(data.X).all()
