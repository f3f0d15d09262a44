"""What the default learns from texts: label names, whole texts, and no network."""

import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import comes_nb as cn
from comes_nb.features import text
from comes_nb.features.text import NGrams

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
rng = np.random.default_rng(0)
WORDS = np.array(["".join(rng.choice(list("abcdefghiklmnoprstuvw"), 6)) for _ in range(400)])
NAMES = WORDS[:60]  # each label's own word, which most of its rows have
LABEL = rng.integers(60, size=500)
TEXTS = [
    " ".join([*rng.choice(WORDS[60:], 8), NAMES[label] if rng.random() < 0.9 else ""])
    for label in LABEL
]
N = 200  # training rows, about three for each label


def fitted(names, **parameters):
    tags = pd.DataFrame(np.eye(60, dtype=int)[LABEL[:N]], columns=names)
    return cn.ComesClassifier(random_state=0, **parameters).fit(TEXTS[:N], tags)


def accuracy(model):
    return (model.predict_proba(TEXTS[N:]).argmax(axis=1) == LABEL[N:]).mean()


CODES = [f"#{k}" for k in range(60)]


@pytest.fixture(scope="module")
def unnamed():
    return fitted(CODES)


def test_names_help_labels_with_few_rows(unnamed, tmp_path):
    model = fitted(NAMES)
    assert list(model.report_["learners"]) == ["kernel", "names"]
    assert accuracy(model) > accuracy(unnamed) + 0.1
    model.save(tmp_path / "model")
    assert (
        cn.load_model(tmp_path / "model").predict_proba(TEXTS) == model.predict_proba(TEXTS)
    ).all()


def test_descriptions_do_the_same_for_codes(unnamed):
    descriptions = {code: f"all about {name}" for code, name in zip(CODES, NAMES, strict=True)}
    assert accuracy(fitted(CODES, descriptions=descriptions)) > accuracy(unnamed) + 0.1


def test_meaningless_names_change_nothing(unnamed):
    model = fitted(WORDS[100:160])  # words of the texts, but not the labels' own
    assert list(model.report_["learners"]) == ["kernel"]
    assert (model.predict_proba(TEXTS) == unnamed.predict_proba(TEXTS)).all()


def test_numbers_beside_a_text_need_not_be_linear():
    size = np.random.default_rng(0).normal(size=500)
    table = pd.DataFrame({"text": TEXTS, "size": size})
    tags = np.column_stack([np.abs(size) < 0.5, LABEL < 20])
    model = cn.ComesClassifier(random_state=0).fit(table[:400], tags[:400])
    assert (model.predict(table[400:])[:, 0] == tags[400:, 0]).mean() > 0.93


def test_a_short_text_gets_only_the_tags_that_it_speaks_of(tmp_path, pytestconfig):
    runpy.run_path(pytestconfig.rootpath / "scripts/example_files.py")["write_files"](tmp_path)
    model = cn.ComesClassifier(random_state=0).fit(cn.load(tmp_path / "tickets.csv"))
    assert "trees" not in model.report_["learners"]  # common n-grams are not columns of numbers
    short = ["My parcel is late", "I was charged twice"]
    assert model.predict_tags(short, threshold=0.5) == [["delivery"], ["billing"]]


def test_a_fit_on_texts_imports_neither_torch_nor_numba(tmp_path):
    pd.DataFrame({"text": TEXTS[:N], "tags": NAMES[LABEL[:N] % 5]}).to_csv(
        tmp_path / "a.csv", index=False
    )
    program = (
        "import sys; from comes_nb.cli.arguments import main\n"
        "assert not main('fit a.csv -o model'.split())\n"
        "assert not main('clean a.csv -o suspects.csv'.split())\n"
        "assert not {'torch', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


def test_the_end_of_a_long_text_is_read():
    preamble = "as noted earlier in this thread " * 700
    texts = [f"{own} {preamble} {['refund', 'parcel'][k % 2]}" for k, own in enumerate(TEXTS[:30])]
    ngrams = NGrams.fit(texts)
    column = ngrams.feature_names.index("refund")
    assert (ngrams.transform(texts)[:, column].toarray().ravel() > 0).tolist() == [True, False] * 15


def test_a_text_that_is_cut_is_reported(monkeypatch):
    monkeypatch.setattr(text, "LONGEST_TEXT", 100)
    tags = np.eye(2)[LABEL[:N] % 2]
    with pytest.warns(cn.ComesWarning, match="texts that are cut"):
        model = cn.ComesClassifier().fit([*TEXTS[1:N], 3 * TEXTS[0]], tags)
    with pytest.warns(cn.ComesWarning, match=r"texts that are cut.*\(1\)"):
        model.predict([TEXTS[0], 3 * TEXTS[0]])


def test_a_stored_vocabulary_keeps_its_own_limit():
    stored = vars(NGrams.fit(TEXTS)).copy()
    del stored["longest"]
    late = " " * 20_000 + TEXTS[0]
    assert NGrams(**stored).transform([late]).nnz == 0 < NGrams.fit(TEXTS).transform([late]).nnz


@pytest.mark.parametrize(
    "resent", ["Re: {}", "Fwd: Re: {} Kind regards", "{} " + " ".join(WORDS[:40])]
)
def test_a_resent_text_puts_nothing_private_into_the_vocabulary(resent):
    private = "this is ada lovelace and my account 12345678 was charged twice in march"
    others = TEXTS + [resent.format(own) for own in TEXTS[:50]]
    vocabulary = NGrams.fit([*others, private, resent.format(private)]).feature_names
    assert not [ngram for ngram in vocabulary if "lovelace" in ngram or "5678" in ngram]


def test_the_words_of_a_template_stay_in_the_vocabulary():
    alerts = [f"{TEXTS[k % 20]} host{k}" for k in range(400)]
    assert set(TEXTS[0].split()) <= set(NGrams.fit(alerts).vocabulary["words"])


def test_the_vocabulary_ignores_the_order_of_the_rows():
    texts = TEXTS + [f"Re: {own}" for own in TEXTS[:50]]
    assert NGrams.fit(texts) == NGrams.fit(texts[::-1])
