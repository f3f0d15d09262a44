"""From raw input to rows: scaling by kind, stored readings, and one alignment by name."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import comes_nb as cn
from comes_nb import memory
from comes_nb.features.scaling import RobustScaler
from comes_nb.features.table import TableEncoder
from comes_nb.notes import ComesWarning

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
rng = np.random.default_rng(0)
Z = rng.normal(size=(900, 6))
Y = (Z @ rng.normal(size=(6, 4)) > 0.5).astype(np.uint8)
TABLE = pd.DataFrame(100 + 10 * Z, columns=list("abcdef"))
TRAIN, TEST = slice(0, 600), slice(600, None)


def model(method="bce", **parameters):
    settings = {"epochs": 15, "lr": 0.01, "optimizer": "adam"} if method == "bce" else {}
    return cn.ComesClassifier(method, random_state=0, **settings | parameters)


def precision(method, table):
    scores = model(method).fit(table[TRAIN], Y[TRAIN]).decision_function(table[TEST])
    return cn.metrics.mean_average_precision(Y[TEST], scores)


@pytest.mark.parametrize("method", ["auto", "bce"])
def test_a_wide_category_and_a_stray_row_cost_nothing(method):
    clean, stray = precision(method, TABLE), TABLE.copy()
    stray.iloc[0] = 99999
    assert clean > 0.95
    assert precision(method, stray) > clean - 0.02
    cities = [f"c{i}" for i in np.random.default_rng(1).integers(250, size=len(TABLE))]
    assert precision(method, TABLE.assign(city=cities)) > clean - 0.02


def test_heavy_tails_do_no_harm():
    heavy = np.exp(3 * Z)
    labels = Z[:, :3] > 0
    scores = model().fit(heavy[TRAIN], labels[TRAIN]).decision_function(heavy[TEST])
    assert cn.metrics.mean_average_precision(labels[TEST], scores) > 0.9
    assert np.abs(RobustScaler.fit(heavy).transform(heavy)).max() < 5


def test_dense_features_score_alike_as_csr():
    X = TABLE.to_numpy(np.float32)
    dense, csr = (model().fit(x, Y).decision_function(x) for x in (X, sparse.csr_matrix(X)))
    np.testing.assert_allclose(dense, csr, atol=1e-3)


@pytest.mark.parametrize("value", [99999, -999])
def test_a_stray_value_is_named_by_its_line(tmp_path, value):
    table = TABLE[:100].assign(tags=np.where(Y[:100, 0], "x", "y"))
    table.loc[6, "c"] = value
    table.to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(ComesWarning, match=f"line 8: .* '{value}' in column 'c'"):
        model(epochs=1).fit(cn.load(tmp_path / "t.csv"))
    assert not [n for n in model(epochs=1).fit(np.exp(2 * Z), Y).report_["notes"] if "far" in n]


@pytest.mark.parametrize("make", [np.asarray, sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("constant", [0, 7])
def test_a_column_that_was_constant_has_no_effect(make, constant):
    same, changed = (make(np.c_[Z, np.full(len(Z), value)]) for value in (constant, 1e6))
    fitted = model(epochs=1).fit(same, Y)
    assert (fitted.decision_function(changed) == fitted.decision_function(same)).all()


def restored(table):
    return TableEncoder.from_dict(
        json.loads(json.dumps(TableEncoder.fit(table, keep=table).to_dict()))
    )


@pytest.mark.parametrize(
    "column, cell, value, contradiction, message",
    [
        (["2.500", "1,5"], "2.500", 2500, "2.5", "decimal mark"),
        (["2.500", "1.5"], "2.500", 2.5, "2,5", "decimal mark"),
        (["2,500", "1,5"], "2,500", 2.5, "2.5", "decimal mark"),
        (["20/01/1970", "01/02/1970"], "03/01/1970", 2, "01/31/1970", "start with its day"),
        (["01/20/1970", "02/01/1970"], "01/03/1970", 2, "31/01/1970", "start with its month"),
        (["1970-01-20", "1970-02-01"], "13/01/1970", 12, "03/01/1970", "day or month"),
    ],
)
def test_cells_are_read_as_in_training(column, cell, value, contradiction, message):
    encoder = restored(pd.DataFrame({"a": column}))
    assert encoder.transform(pd.DataFrame({"a": [cell]})).tolist() == [[value]]
    with pytest.raises(ValueError, match=f"row 0, column 'a'.*{message}"):
        encoder.transform(pd.DataFrame({"a": [contradiction]}))


def test_a_files_decimal_mark_is_stored_with_the_model(tmp_path):
    rows = "".join(f"{cell};{tag}\n" for cell, tag in [("2.500", "x"), ("1,5", "y")] * 10)
    (tmp_path / "train.csv").write_text("price;tags\n" + rows)
    (tmp_path / "new.csv").write_text("price;other\n2.500;1\n")
    model(epochs=1).fit(cn.load(tmp_path / "train.csv")).save(tmp_path / "m")
    encoder = cn.load_model(tmp_path / "m").encoder_
    assert cn.load(tmp_path / "new.csv", [], encoder=encoder).X.tolist() == [[2500]]


def test_every_container_gives_the_same_scores():
    table = TABLE[:80].assign(city=["Oslo", "Rome"] * 40, wait=pd.to_timedelta(range(80), "h"))
    fitted, shuffled = model(epochs=1).fit(table, Y[:80]), table.iloc[:, ::-1]
    expected = fitted.decision_function(table)
    for X in (shuffled, pa.table(shuffled), shuffled.to_dict("records"), shuffled.to_dict("list")):
        assert (fitted.decision_function(X) == expected).all()
    one = fitted.decision_function(shuffled.to_dict("records")[3])
    np.testing.assert_allclose(one, expected[3:4], atol=1e-5)
    assert fitted.feature_names_in_.tolist() == list(table)
    with pytest.raises(ValueError, match="no column 'city'"):
        fitted.predict(table.drop(columns="city"))
    assert not hasattr(fitted.fit(Z, Y), "feature_names_in_")


def test_polars_frames_are_matched_by_name():
    pl = pytest.importorskip("polars")
    table, tags = pl.from_pandas(TABLE), pl.DataFrame(Y, schema=list("wxyz"))
    fitted = model(epochs=2).fit(table, tags)
    assert fitted.label_names_ == list("wxyz")
    for X in (table[:, ::-1], table.lazy(), TABLE):
        assert (fitted.decision_function(X) == fitted.decision_function(table)).all()
    assert fitted.score(table, tags[:, ::-1]) == fitted.score(table, tags)


def write_arff(path, order, dense):
    lines = ["@relation 'r: -C 1'", "@attribute y {0,1}"]
    lines += [*(f"@attribute f{j} numeric" for j in order), "@data"]
    for row in zip(Y[:40, 0], *Z[:40, order].T.round(2), strict=True):
        pairs = ",".join(f"{j} {value}" for j, value in enumerate(row))
        lines.append(",".join(map(str, row)) if dense else f"{{{pairs}}}")
    path.write_text("\n".join(lines))
    return cn.load(path)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("dense_later", [False, True])
def test_arff_attributes_are_matched_by_name(tmp_path, dense, dense_later):
    data = write_arff(tmp_path / "a.arff", [0, 1, 2], dense)
    model(epochs=1).fit(data).save(tmp_path / "m")
    fitted = cn.load_model(tmp_path / "m")
    later = fitted.decision_function(write_arff(tmp_path / "b.arff", [2, 0, 1], dense_later))
    np.testing.assert_allclose(later, fitted.decision_function(data), atol=1e-5)
    with pytest.raises(ValueError, match="no column 'f2'"):
        fitted.predict(write_arff(tmp_path / "c.arff", [0, 1, 3], dense_later))


def test_libsvm_columns_are_matched_by_index(tmp_path):
    (tmp_path / "a.svm").write_text("0 0:1 1:2\n1 1:1 2:3\n0,1 0:2 2:1\n" * 10)
    (tmp_path / "b.svm").write_text("1 1:1 2:3 9:5\n")
    fitted = model(epochs=1).fit(cn.load(tmp_path / "a.svm"))
    with pytest.warns(ComesWarning, match="1 values of features unknown"):
        scores = fitted.decision_function(cn.load(tmp_path / "b.svm"))
    assert (scores == fitted.decision_function([[0, 1, 3]])).all()


def test_every_note_reaches_the_user():
    table = TABLE[:40].assign(order_id=range(40), born=["01/02/2024", "03/04/2024"] * 20)
    fitted = model(epochs=1).fit(table.assign(city=["Oslo", "Rome"] * 20), Y[:40])
    assert any("Dates, left out" in note and "born" in note for note in fitted.report_["notes"])
    assert any("Identifiers" in note and "order_id" in note for note in fitted.report_["notes"])
    with pytest.warns(ComesWarning, match=r"not seen in training.*: city \(40\)"):
        fitted.predict(table.assign(city="Lima"))


def test_identifiers_and_predictions_in_a_frame_are_no_features():
    order = np.argsort(Y[:200, 0], kind="stable")
    tags, gaps = pd.DataFrame(Y[order], columns=list("wxyz")), np.arange(200) * 3 + order % 3
    table = TABLE[:200].assign(ticket=gaps, ref=[f"T-{i}" for i in gaps], score_w=tags.w / 2 + 0.1)
    fitted = model(epochs=1).fit(table.assign(score_credit=Z[:200, 0]), tags)
    assert fitted.feature_names_in_.tolist() == [*TABLE, "score_credit"]
    assert all(name in str(fitted.report_["notes"]) for name in ("ticket", "ref", "score_w"))


@pytest.fixture(scope="module")
def watchful(tmp_path_factory):
    table = TABLE.assign(
        spend=np.exp(2 * Z[:, 0]),
        returns=rng.poisson(0.2, 900),
        rarely=np.where(Z[:, 1] > 1, Z[:, 2], np.nan),
        city=rng.choice(["Oslo", "Rome"], 900),
        day=pd.date_range("1970", periods=900).append(pd.date_range("2090", periods=300))[300:],
        said=[f"item {i % 37} was {i % 11} days late" for i in range(900)],
    )
    path = tmp_path_factory.mktemp("watchful") / "m"
    model(epochs=1).fit(table[TRAIN], Y[TRAIN]).save(path)
    return cn.load_model(path), table[TEST]


@pytest.mark.filterwarnings("error::comes_nb.notes.ComesWarning")
def test_ordinary_new_rows_raise_no_warning(watchful):
    fitted, new = watchful
    extremes = new.sort_values("spend")
    for rows in [new, new[:10], extremes[-1:], extremes[:2], new[:1].assign(a=np.nan, said="")]:
        assert fitted.predict(rows).shape == (len(rows), 4)
    assert len(fitted.predict(new.assign(returns=0, rarely=np.nan))) == len(new)


@pytest.mark.parametrize(
    "change, rows, message",
    [
        (lambda t: t.assign(b=t.b * 1000), 300, "another unit: column b"),
        (lambda t: t.assign(b=t.b * 1000), 1, "another unit: column b"),
        (lambda t: t.assign(b=t.b / 1000, spend=t.spend * 1000), 50, "column b, spend"),
        (lambda t: t.assign(b=np.nan), 20, "empty in every row.*: b"),
        (lambda t: t.assign(city=None, said=""), 20, "empty in every row.*: city, said"),
    ],
)
def test_rows_unlike_the_training_rows_raise_a_warning(watchful, change, rows, message):
    fitted, new = watchful
    with pytest.warns(ComesWarning, match=message):
        fitted.predict(change(new[:rows]))


def test_a_matrix_in_another_unit_raises_a_warning():
    with pytest.warns(ComesWarning, match="another unit: column 2"):
        model(epochs=1).fit(Z, Y).predict(Z[:30] * [1, 1, 1000, 1, 1, 1])


def hashed():
    columns = np.tile([0, 1, 2**18], 30)
    return sparse.csr_matrix((Z[:30, :3].ravel(), columns, np.arange(0, 91, 3)))


@pytest.mark.parametrize("method", ["auto", "comes-hl"])
def test_unused_columns_get_no_weights(tmp_path, method):
    model(method, epochs=2, priors=[0.3] * 4).fit(hashed(), Y[:30]).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 500_000


def test_a_fit_that_cannot_fit_in_memory_says_so_first(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 1e9)
    with pytest.raises(ValueError, match=r"needs about 2\.1 GB .* 262,145 features"):
        model(standardize=False, hidden=500).fit(hashed(), Y[:30])
