"""`explain` names what raised each tag, whatever the learner, and keeps users' text as text."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import comes_nb as cn
from comes_nb.cli.arguments import main
from comes_nb.explaining import effects

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
KEYWORDS = {"billing": "refund", "delivery": "parcel", "login": "password"}
FILLER = np.array([a + b for a in "bcdfghjklm" for b in ("ana", "ike", "oto", "ulu")])
rng = np.random.default_rng(0)
TRUTH = pd.DataFrame(rng.random((300, 3)) < 0.35, columns=list(KEYWORDS))
TEXTS = [
    " ".join(rng.permutation([*np.array([*KEYWORDS.values()])[row], *rng.choice(FILLER, 6)]))
    for row in TRUTH.to_numpy()
]
TABLE = pd.DataFrame(
    {
        "age": rng.uniform(20, 60, 300),
        "height": rng.normal(170, 9, 300),
        "office": rng.choice(["Bath", "York"], 300),
        "member": rng.random(300) < 0.7,
        "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 300), "D"),
    }
)
CAUSES = {"senior": "age", "north": "office", "discount": "member"}
TABLE_TAGS = pd.DataFrame(
    {"senior": TABLE.age > 48, "north": TABLE.office == "York", "discount": TABLE.member}
)


@pytest.fixture(scope="module")
def text_model():
    return cn.ComesClassifier(random_state=0).fit(TEXTS, TRUTH)


def share_with_first_part(explanation, causes):
    first = explanation.groupby(["row", "label"], as_index=False).first()
    assert set(first.label) == set(causes)
    return (first.part == first.label.map(causes)).mean()


def test_a_text_is_explained_by_its_keywords(text_model):
    explanation = text_model.explain(TEXTS[:60], top=3)
    assert list(explanation) == ["row", "label", "part", "effect"]
    assert share_with_first_part(explanation, KEYWORDS) == 1
    predicted = text_model.predict_tags(TEXTS[:60])
    pairs = {(row, label) for row, labels in enumerate(predicted) for label in labels}
    by_tag = explanation.groupby(["row", "label"]).effect
    assert set(by_tag.groups) == pairs
    assert by_tag.size().max() <= 3 and by_tag.is_monotonic_decreasing.all()


def test_the_effect_is_the_fall_in_log_odds_without_the_word(text_model):
    (line,) = text_model.explain(["Refund bana REFUND cike"], top=1).itertuples()
    with_it, without = text_model.decision_function(["Refund bana REFUND cike", "bana cike"])
    assert (line.label, line.part) == ("billing", "Refund")
    assert line.effect == pytest.approx(with_it[0] - without[0], abs=1e-3)


@pytest.mark.parametrize(
    "parameters",
    [
        {"learner": "kernel"},
        {"learner": "trees"},
        {"learner": LogisticRegression()},
        {"method": "bce", "epochs": 40, "lr": 0.1, "hidden": (16,), "batch_size": 32},
    ],
    ids=["kernel", "trees", "foreign", "bce"],
)
def test_a_table_is_explained_by_its_columns_with_any_learner(parameters):
    model = cn.ComesClassifier(random_state=0, **parameters).fit(TABLE, TABLE_TAGS)
    new = TABLE[:60].iloc[:, ::-1].rename(columns=str.upper).set_axis(range(100, 160))
    explanation = model.explain(new)
    assert share_with_first_part(explanation, CAUSES) > 0.95
    assert explanation.row.max() < 60
    assert len(explanation.groupby(["row", "label"])) == model.predict(new).sum()


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_matrix_is_explained_by_its_column_numbers(is_sparse):
    X = np.random.default_rng(1).random((400, 12))
    tags = X[:, [2, 5]] > 0.7
    X = sparse.csr_matrix(X * (X > 0.7)) if is_sparse else X + 1000
    model = cn.ComesClassifier(learner="kernel", random_state=0).fit(X, tags)
    assert share_with_first_part(model.explain(X[:50]), {"0": "2", "1": "5"}) == 1


def test_blocks_and_screening_find_the_same_words(text_model, monkeypatch):
    long_text = " ".join([*(f"word{i}" for i in range(300)), "parcel", "and", "more"])
    screened = text_model.explain([long_text, *TEXTS[:9]], top=1, top_k=1)
    monkeypatch.setattr(effects, "_MOST_UNSCREENED", 10**6)
    monkeypatch.setattr(effects, "_BLOCK", 5000)
    exact = text_model.explain([long_text, *TEXTS[:9]], top=1, top_k=1)
    assert screened.part[0] == "parcel"
    pd.testing.assert_frame_equal(screened, exact, atol=1e-4)


def test_rows_without_tags_or_words_give_an_empty_table(text_model):
    for explanation in text_model.explain(["bana cike"]), text_model.explain(["", "?"], top_k=1):
        assert explanation.empty and list(explanation) == ["row", "label", "part", "effect"]
        assert explanation._repr_html_()
    with pytest.raises(ValueError, match="top must be"):
        text_model.explain(TEXTS, top=0)


def test_a_notebook_marks_the_words_and_escapes_the_rest():
    tags = TRUTH.rename(columns={"billing": "<i>billing"})
    model = cn.ComesClassifier(learner="kernel", random_state=0).fit(TEXTS, tags)
    explanation = model.explain(["refund <script>alert(1)</script> refund"], top=1, top_k=1)
    html = pickle.loads(pickle.dumps(explanation))._repr_html_()
    assert html.count(">refund</mark>") == 2 and "&lt;i&gt;billing" in html
    assert "<script" not in html and "<i>" not in html


def test_the_command_adds_a_column_without_pytorch(text_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text_model.save("model")
    texts = ["bana password cike", "bana cike", "parcel doto refund"]
    pd.DataFrame({"id": ["a", "b", "c"], "text": texts}).to_csv("new.csv", index=False)
    program = """import sys; from comes_nb.cli.arguments import main
assert main('predict model new.csv --explain -o out.csv'.split()) == 0
assert 'torch' not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)
    first, second, third = pd.read_csv("out.csv", keep_default_na=False).explanation
    assert first.startswith("login: password") and second == ""
    assert "billing: refund" in third and "delivery: parcel" in third


def test_a_model_of_images_says_that_it_cannot_explain(tmp_path, monkeypatch, capsys, request):
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path))
    monkeypatch.chdir(request.path.parent / "fixtures" / "released")
    arguments = ["pictures.safetensors", "album", "--explain", "-o", str(tmp_path / "out.csv")]
    assert main(["predict", *arguments]) == 1
    assert "this model reads images" in capsys.readouterr().err
