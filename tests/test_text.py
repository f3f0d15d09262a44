"""Texts in, tags out."""

import pickle
import shutil
import string
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import comes_nb as cn
from comes_nb.cli.arguments import main
from comes_nb.data._feature_cache import cached_features
from comes_nb.features import embedding
from comes_nb.features.finetuning import TextEncoder, TextRows
from comes_nb.features.table import TableEncoder
from comes_nb.features.text import NGrams, _counter, _normalised, _word_counts
from comes_nb.notes import ComesWarning
from comes_nb.priors import pooled

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
NAMES = np.array(["billing", "delivery", "login"])
PHRASES = {
    "english": [
        "I was charged twice",
        "the parcel is late",
        "my password fails",
        "hello there you",
    ],
    "japanese": ["二重に請求されました", "荷物が届きません", "ログインできない", "こんにちは"],
    "hindi": ["पैसे दो बार कटे", "पार्सल नहीं आया", "पासवर्ड गलत है", "नमस्ते आप सब"],
}
Y = np.random.default_rng(0).random((120, 3)) < 0.4
TAGS = [NAMES[row].tolist() for row in Y]


def texts(language="english"):
    phrases, space = np.array(PHRASES[language]), "" if language == "japanese" else " "
    return [space.join([*phrases[[*row, True]], str(i)]) for i, row in enumerate(Y)]


def model(**parameters):
    return cn.ComesClassifier(
        "bce", optimizer="adam", lr=0.02, random_state=0, **{"epochs": 20} | parameters
    )


@pytest.mark.parametrize("language", PHRASES)
def test_prose_in_any_script_becomes_features(language, tmp_path):
    table = pd.DataFrame({"id": range(120), "a": texts(language), "size": np.arange(120) % 7})
    fitted = model().fit(table[:100], TAGS[:100])
    assert fitted.encoder_.text_columns == ["a"] and fitted.encoder_.identifiers == ["id"]
    assert [sorted(tags) for tags in fitted.predict_tags(table[100:])] == TAGS[100:]
    fitted.save(tmp_path / "m")
    assert (cn.load_model(tmp_path / "m").predict_proba(table) == fitted.predict_proba(table)).all()


@pytest.mark.parametrize(
    "name, cell, kind",
    [
        ("customer", "Ada Lovelace{}", "identifier"),
        ("photo", "my summer holiday {}.jpg", "identifier"),
        ("link", "https://example.org/a/b/{}", "identifier"),
        ("query", "shoes{}", "text"),
        ("product_name", "red wool winter coat {}", "text"),
        ("x", "it broke after {} days", "text"),
    ],
)
def test_what_counts_as_prose(name, cell, kind):
    encoder = TableEncoder.fit(pd.DataFrame({"size": Y[:, 0], name: map(cell.format, range(120))}))
    assert (encoder.text_columns if kind == "text" else encoder.identifiers) == [name]


def test_text_overrides_what_was_decided():
    table = pd.DataFrame({"size": Y[:, 0], "code": [f"ab-{i}" for i in range(120)]})
    assert TableEncoder.fit(table, text=["Code"]).text_columns == ["code"]
    with pytest.raises(ValueError, match="no column 'cod'"):
        TableEncoder.fit(table, text=["cod"])


def test_the_vocabulary_is_bounded():
    ngrams = NGrams.fit(texts(), most=30)
    assert ngrams.width == 60 and "hello" in ngrams.vocabulary["words"]


def test_texts_and_tags_in_every_form():
    expected = model(epochs=1).fit(texts(), Y).decision_function(texts())
    forms = [
        (pd.Series(texts(), name="body"), pd.Series(TAGS)),
        (np.array(texts()), [set(tags) for tags in TAGS]),
        (tuple(texts()), [np.flatnonzero(row) for row in Y]),
        ([{"said": text} for text in texts()], Y.astype(int).tolist()),
        (texts(), [";".join(tags) for tags in TAGS]),
    ]
    for X, y in forms:
        assert (model(epochs=1).fit(X, y).decision_function(texts()) == expected).all()


def test_odd_texts_at_prediction():
    fitted = model().fit(texts(), TAGS)
    assert fitted.predict_tags(texts()[0]) == fitted.predict_tags({"text": texts()[0]})
    scores = fitted.decision_function(["", None, "late " * 10**6])
    assert np.isfinite(scores).all() and (scores[0] == scores[1]).all()
    with pytest.warns(ComesWarning, match="share nothing with the training texts"):
        fitted.predict(["荷物"])


@pytest.mark.parametrize(
    "X, y, parameters, message",
    [
        (["a.jpg", "b.jpg"], [["x"], ["y"]], {}, "pass Pictures"),
        ({"a": [1, 2], "tags": ["x", "y"]}, pd.Series([["x"], ["y"]], name="tags"), {}, "drop it"),
        ("tickets.csv", [["x"]], {}, "comes_nb.load"),
        (["so late", "too dear"], [[], []], {}, "no row has a tag"),
        (["so late", "too dear"], [["x"], [1]], {}, "either names or different indices"),
        (["so late", "too dear"], [["x"]], {}, "2 rows of features but 1"),
        (np.eye(2), np.eye(2), {"embed": "english"}, "embed is for text"),
        (["so late", "too dear"], np.eye(2), {"finetune": True}, "add embed="),
        (["so late", "too dear"], np.eye(2), {"embed": "no/such/folder"}, "cannot be loaded"),
    ],
)
def test_bad_input(X, y, parameters, message):
    if "no/such/folder" in parameters.values():
        pytest.importorskip("sentence_transformers")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        model(**parameters).fit(X, y)


def test_tag_lists_in_the_metrics():
    scores = np.random.default_rng(1).normal(size=Y.shape)
    expected, indices = cn.metrics.evaluate(Y, scores, scores > 0), map(np.flatnonzero, Y)
    predicted = [NAMES[row].tolist() for row in scores > 0]
    assert cn.metrics.evaluate(list(indices), scores, scores > 0) == expected
    reverse = cn.metrics.evaluate(TAGS, scores[:, ::-1], predicted, label_names=NAMES[::-1])
    assert reverse == pytest.approx(expected)
    assert cn.metrics.hamming_loss(TAGS, predicted) == expected["hamming_loss"]
    frames = pd.DataFrame(Y, columns=NAMES).iloc[:, [1, 2, 0]], pd.DataFrame(scores, columns=NAMES)
    assert cn.metrics.ranking_loss(*frames) == expected["ranking_loss"]
    with pytest.warns(ComesWarning, match="taken for the sorted tags"):
        assert cn.metrics.ranking_loss(TAGS, scores) == expected["ranking_loss"]
    with pytest.raises(ValueError, match="label_names"):
        cn.metrics.ranking_loss([["login"]], scores[:1])
    with pytest.raises(ValueError, match="index 3"):
        cn.metrics.ranking_loss([[3]], scores[:1])


def test_scoring_on_tags_that_training_lacked():
    fitted = model().fit(texts(), TAGS)
    with pytest.warns(ComesWarning, match="not among the model's labels: new"):
        score = fitted.score(texts(), [[*tags, "new"] for tags in TAGS])
    assert score == fitted.score(texts(), Y)


def make_encoder(folder, seed):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("sentence_transformers")
    letters = [prefix + c for prefix in ("", "##") for c in string.ascii_lowercase + string.digits]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(tokens))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        transformers.BertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return make_encoder(tmp_path / "encoder", seed=0)


def test_embeddings_are_added_cached_and_checked(encoder, tmp_path):
    plain, fitted = (model(embed=name).fit(texts(), TAGS) for name in (None, "encoder"))
    assert fitted.featurizer_.width == plain.featurizer_.width + 8
    fitted.save("m")
    scores, new = fitted.decision_function(texts()[::-1]), ["a text that nobody has seen"]
    np.testing.assert_allclose(scores[::-1], fitted.decision_function(texts()), atol=1e-4)
    moved = encoder.rename(tmp_path / "moved")
    with patch.object(embedding, "_encode", side_effect=AssertionError):
        assert (cn.load_model("m").decision_function(texts()[::-1]) == scores).all()
    with pytest.raises(FileNotFoundError, match="cannot be loaded"):
        cn.load_model("m").predict(new)
    with pytest.raises(ValueError, match="not the encoder that the model was trained with"):
        cn.load_model("m", embed=make_encoder(tmp_path / "other", seed=1)).predict(new)
    assert cn.load_model("m", embed=moved).predict(new).shape == (1, 3)


def test_embed_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ValueError, match=r"\.\[embed\]"):
        model(embed="english").fit(texts(), TAGS)


@pytest.mark.parametrize("embed", [False, True])
def test_a_file_of_texts_needs_no_options(embed, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--embed", str(request.getfixturevalue("encoder"))] if embed else []
    table = pd.DataFrame({"id": range(120), "said": texts(), "tags": map(";".join, TAGS)})
    table[:100].to_csv("tickets.csv", index=False)
    table[100:].drop(columns="tags").to_csv("new.csv", index=False)
    assert main(["fit", "tickets.csv", "-o", "m", *options]) == 0
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path / "an-empty-cache"))
    assert main(["predict", "m", "new.csv", "-o", "out.csv"]) == 0
    out = pd.read_csv("out.csv", keep_default_na=False)
    assert out.said.tolist() == texts()[100:]
    assert [sorted(filter(None, cell.split(";"))) for cell in out.predicted_tags] == TAGS[100:]


def test_the_aliases_are_fetched_at_pinned_revisions(monkeypatch):
    library, asked = pytest.importorskip("sentence_transformers"), []
    monkeypatch.setattr(
        library,
        "SentenceTransformer",
        lambda _, **given: asked.append(given) or torch.nn.Identity(),
    )
    for alias in embedding.ALIASES:
        embedding.open_encoder(embedding.locate(alias), "cpu")
    embedding._open.cache_clear()
    assert [len(given["revision"]) for given in asked] == [40, 40]


def test_an_encoder_that_reads_less_is_refused_and_has_its_own_cache(encoder):
    long = ["late " * 40 + "and broken"]
    whole = embedding.Embedder.load(encoder)
    expected = whole.transform(long)
    (encoder / "tokenizer_config.json").write_text('{"model_max_length": 64}')
    short = embedding.Embedder.load(encoder)
    assert short.probe == whole.probe and not np.allclose(short.transform(long), expected)
    assert (whole.transform(long) == expected).all()
    with pytest.raises(ValueError, match="not the encoder that the model was trained with"):
        whole.transform(["a new text"])


def test_an_e5_encoder_gets_its_prompt_unless_the_model_was_stored_without(encoder):
    prompted = embedding.Embedder.load(plain := encoder).transform(["query: so late"])
    stored = embedding.Embedder.load(plain)
    named = embedding.Embedder.load(plain.rename(plain.with_name("e5-small-v2")))
    np.testing.assert_allclose(named.transform(["so late"]), prompted, atol=1e-6)
    released = embedding.Embedder(named.name, "an earlier digest", stored.probe)
    np.testing.assert_allclose(released.transform(["query: so late"]), prompted, atol=1e-6)


@pytest.mark.filterwarnings("error::comes_nb.notes.ComesWarning")
@pytest.mark.parametrize("damage", ["header", "cut short", "one vector"])
def test_a_damaged_cache_is_filled_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path))
    rows, asked = np.arange(6000, dtype=np.float32).reshape(300, 20), []

    def vectors():
        keys = list(map(str, range(300)))
        return cached_features("c", keys, lambda new: asked.append(new) or [rows[new]], unit="text")

    vectors()
    whole = (file := tmp_path / "features/c.sqlite").read_bytes()
    damaged = {
        "header": bytes(100) + whole[100:],
        "cut short": whole[:9000],
        "one vector": whole.replace(rows[7].tobytes(), bytes(80)),
    }
    file.write_bytes(damaged[damage])
    assert (vectors() == rows).all() and (vectors() == rows).all()
    assert len(asked) == 2 and 7 in asked[1]


def tuned(method="auto", **parameters):
    own = {"embed": "encoder", "finetune": True, "epochs": 2, "lr": 1e-3, "random_state": 0}
    return cn.ComesClassifier(method, **own | parameters)


@pytest.mark.parametrize("method", ["auto", "bce", "comes-hl", "comes-rl"])
def test_one_encoder_is_fine_tuned_and_the_file_holds_all_of_it(method, encoder, capsys):
    table = pd.DataFrame({"said": texts(), "size": np.arange(120) % 7})
    before = TextEncoder.load(encoder).state_dict()
    with patch.object(TextRows, "stem", autospec=True, side_effect=TextRows.stem) as copies:
        fitted = tuned(method, verbose=True).fit(table, TAGS)
        assert copies.call_count == 1 and fitted.quality_["micro_f1"] is not None
    assert "will take about" in capsys.readouterr().err
    after = fitted.featurizer_.backbone.state_dict()
    same = [name for name in before if before[name].equal(after[name]) and "pooler" not in name]
    assert same == ["body.embeddings.word_embeddings.weight"]

    fitted.save("m")
    shutil.rmtree(encoder)
    new = pd.DataFrame({"said": [*texts()[:5], "", None, "late " * 10**4], "size": 1})
    assert (cn.load_model("m").predict_proba(new) == fitted.predict_proba(new)).all()
    assert (
        pickle.loads(pickle.dumps(fitted)).predict_proba(new) == fitted.predict_proba(new)
    ).all()


def test_the_ngrams_stand_in_for_an_encoder_that_learns_nothing(encoder):
    fitted = tuned(lr=1e-9).fit(texts()[:100], TAGS[:100])
    assert fitted.report_["learners"]["kernel"] > fitted.report_["learners"]["mlp"]
    assert (fitted.predict(texts()[100:]) == Y[100:]).mean() > 0.95
    assert ((fitted.soft_labels_ > 0.5) == Y[:100]).mean() > 0.95


def test_beside_an_encoder_all_rows_estimate_the_noise(encoder):
    tags = Y | (np.random.default_rng(1).random(Y.shape) < 0.3)
    with patch.object(pooled, "rank_counts", wraps=pooled.rank_counts) as counted:
        tuned().fit(texts(), tags)
    assert counted.call_count == 2  # for the encoder, and in the fit that rates its training rows
    (rows,) = {len(call.args[0]) for call in counted.call_args_list}
    assert rows > 0.8 * len(tags)  # copies count once; the encoder holds out only a fifth


@pytest.mark.parametrize("method", ["auto", "bce"])
def test_held_out_tags_stop_an_encoder_that_only_memorises(method, encoder):
    assert len(tuned(method, epochs=30).fit(texts(), Y[::-1]).history_) < 15


def test_texts_pass_through_the_encoder_in_groups_of_like_length(encoder):
    stem, shapes = TextEncoder.load(encoder), []
    stem.body.register_forward_hook(lambda *call: shapes.append(call[2][0].shape[:2]))
    batch = ["a", "a " * 50, "b", "b " * 48]
    together = stem(stem.tokens(batch))
    assert shapes == [(2, 52), (2, 3)] and stem.tokens(["half an emoji \ud83d"]).numel()
    torch.testing.assert_close(together, torch.cat([stem(stem.tokens([t])) for t in batch]))


@pytest.mark.parametrize(
    "change, message",
    [({"model_type": "llama"}, "cannot be fine-tuned"), ({"vocab_size": 10**12}, "too large")],
)
def test_a_stored_architecture_is_not_taken_on_trust(change, message, encoder):
    facts = TextEncoder.load(encoder).facts()
    with pytest.raises(ValueError, match=message):
        TextEncoder(**facts | {"config": facts["config"] | change})
    own = facts["config"] | {"_attn_implementation": "someone/kernel", "auto_map": {"a": "b"}}
    assert TextEncoder(**facts | {"config": own}).body.config._attn_implementation == "sdpa"


def test_the_command_line_fine_tunes(encoder):
    pd.DataFrame({"said": texts(), "tags": map(";".join, TAGS)}).to_csv("t.csv", index=False)
    options = ["--embed", "encoder", "--finetune", "--epochs", "1"]
    assert main(["fit", "t.csv", "-o", "m", *options]) == 0
    assert main(["predict", "m", "t.csv", "-o", "out.csv"]) == main(["inspect", "m"]) == 0
    out = pd.read_csv("out.csv", keep_default_na=False)
    predicted = [sorted(filter(None, cell.split(";"))) for cell in out.predicted_tags]
    assert np.mean([ours == true for ours, true in zip(predicted, TAGS, strict=True)]) > 0.98


@given(st.lists(st.text("ab .,\n\x01é中\ud83d"), min_size=1, max_size=30))
def test_the_quick_counts_are_those_of_scikit_learn(texts):
    texts = [_normalised(own) for own in ["a b", *texts]]
    theirs = _counter("words")
    expected = theirs.fit_transform(texts)
    vocabulary, counts = _word_counts(texts)
    assert vocabulary.tolist() == theirs.get_feature_names_out().tolist()
    assert (counts != expected).nnz == 0
