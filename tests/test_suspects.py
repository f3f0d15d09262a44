"""The list of suspects follows the way that the tags err, and says what it is worth."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import comes_nb as cn
from comes_nb import rank_tags
from comes_nb.review.suspects import list_suspects
from comes_nb.tags import Tags

NAMES = np.array([f"topic{letter}" for letter in "abcdefgh"])


def messages(rows=800, vague=0.0):
    """Texts and their true labels. A share of the true labels leaves no trace in the text."""
    rng = np.random.default_rng(0)
    truth = rng.random((rows, len(NAMES))) < 0.25
    is_said = truth & (rng.random(truth.shape) >= vague)
    fillers = rng.integers(300, size=(rows, 6))
    texts = [
        " ".join([*NAMES[said], *(f"w{word}" for word in words)])
        for said, words in zip(is_said, fillers, strict=True)
    ]
    return texts, truth


def spoiled(truth, forgotten=0.0, added=0.0):
    draws = np.random.default_rng(1).random(truth.shape)
    return np.where(truth, draws >= forgotten, draws < added)


@pytest.mark.parametrize(
    ("noise", "action", "kind"),
    [({"forgotten": 0.3}, "add", "missing"), ({"added": 0.1}, "remove", "false")],
)
def test_the_list_follows_the_way_that_the_tags_err(noise, action, kind):
    texts, truth = messages(vague=0.1)
    tags = spoiled(truth, **noise)
    suspects = cn.suspect_tags(texts, tags, random_state=0)
    assert (suspects.action == action).all()
    assert (tags != truth)[suspects.row, suspects.label].mean() > 0.7
    assert f"mostly {kind} tags" in suspects.attrs["verdict"]


def test_a_clean_file_is_said_to_look_clean():
    suspects = cn.suspect_tags(*messages(), random_state=0)
    assert "looks clean" in suspects.attrs["notes"][-1]


def test_the_report_shows_the_top_of_the_same_list_in_any_order_of_the_rows():
    texts, truth = messages(400)
    tags = spoiled(truth, 0.3, 0.05)
    listed = cn.suspect_tags(texts, tags, random_state=0)
    page = cn.ComesClassifier(random_state=0).fit(texts, tags).report_.page
    shown = [[suspect.row, suspect.label, suspect.action] for suspect in page.suspects]
    assert shown == listed[["row", "tag", "action"]][:10].to_numpy().tolist()
    turned = cn.suspect_tags(texts[::-1], tags[::-1], random_state=0)
    assert (399 - turned.row).equals(listed.row) and turned.label.equals(listed.label)


def test_sparse_beliefs_give_the_same_list():
    rng = np.random.default_rng(0)
    labels = np.where(rng.random((300, 20)) < 0.05, np.nan, rng.random((300, 20)) < 0.1)
    labels[:5] = np.nan
    beliefs = rng.random(labels.shape) * (rng.random(labels.shape) < 0.3)
    tags = Tags.from_arrays(labels, "noisy")
    dense, _ = list_suspects(tags, beliefs, top=None)
    assert dense.equals(list_suspects(tags, sparse.csr_matrix(beliefs), top=None).table)
    assert len(dense) == (np.abs(labels - beliefs) > 0).sum()
    assert dense[:30].equals(list_suspects(tags, beliefs, top=30).table)


def test_checked_cells_are_left_out_and_only_random_rows_give_chances():
    rng = np.random.default_rng(0)
    chances = rng.random((500, 3))
    truth = 1.0 * (rng.random(chances.shape) < chances)
    checked = np.where(np.arange(500)[:, None] < 100, truth, np.nan)
    ranked = rank_tags(truth, chances, checked)
    assert len(ranked) == 100 and ranked.row.min() >= 100
    assert set(ranked.action) == {"add", "remove"}
    assert ranked.probability_wrong.isna().all()
    assert rank_tags(truth, chances, checked, random_rows=range(10)).probability_wrong.isna().all()
    clean = rank_tags(truth, chances, checked, random_rows=range(100))
    assert clean.probability_wrong.mean() < 0.1  # no tag is wrong, whatever the model doubts


def test_rank_tags_takes_what_fit_takes():
    names = ["sun", "sea", "sky", "never"]
    matrix = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 1, 0]])
    chances = np.random.default_rng(0).random(matrix.shape)
    expected = rank_tags(matrix, chances).drop(columns="tag")
    lists = [[name for name, own in zip(names, row, strict=True) if own] for row in matrix]
    forms = [
        rank_tags([np.flatnonzero(row).tolist() for row in matrix], chances),
        rank_tags(sparse.csr_matrix(matrix), chances),
        rank_tags(lists, chances, label_names=names),
        rank_tags(lists, pd.DataFrame(chances, columns=names)),
        rank_tags(pd.DataFrame(matrix, columns=names).iloc[:, ::-1], chances, label_names=names),
    ]
    assert all(found.drop(columns="tag").equals(expected) for found in forms)
    with pytest.raises(ValueError, match="name the columns"):
        rank_tags(lists, chances)  # which of the four columns is which?
    assert rank_tags(np.where(np.arange(5)[:, None] == 0, -1, matrix), chances).row.min() == 1


def test_chances_are_calibrated_on_a_language_models_tags(data_folder):
    from comes_nb.experiments.real_tags import load_case

    data = load_case("app reviews, GPT-4o")
    found = []
    for seed in range(3):
        is_checked = np.random.default_rng(seed).permutation(len(data.labels)) < 100
        checked = np.where(is_checked[:, None], data.truth, np.nan)
        listed = cn.suspect_tags(data, truth=checked, random_state=0)
        is_wrong = (data.labels != data.truth)[listed.row, listed.label]
        found.append([listed.probability_wrong.mean(), is_wrong.mean()])
    said, wrong = np.transpose(found)
    assert np.abs(said - wrong).mean() < 0.1
    assert wrong.mean() > 5 * (data.labels != data.truth).mean()


def test_a_sheet_of_mostly_untagged_rows_measures_the_model():
    texts, truth = messages(900)
    tags = np.where(np.arange(900)[:, None] < 200, truth, np.nan)
    is_checked = np.random.default_rng(0).permutation(900) < 150
    checked = np.where(is_checked[:, None], truth, np.nan)
    model = cn.ComesClassifier(random_state=0).fit(texts, tags, truth=checked)
    assert model.quality_["rows"] == 150
    assert not [note for note in model.report_["notes"] if note.startswith("Warning")]
