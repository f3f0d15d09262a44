"""Features follow from the rows' contents: no extrapolated date, no leaked span, no row order."""

import json
import string

import numpy as np
import pandas as pd
import pytest

import comes_nb as cn
from comes_nb.features import embedding
from comes_nb.features.featurizer import Choices, fit_featurizer
from comes_nb.features.inputs import as_dataset
from comes_nb.features.table import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
NAMES = np.array(["billing", "delivery, late", "login"])
Y = np.random.default_rng(0).random((120, 3)) < 0.4
PHRASES = np.array(["I was charged twice", "the parcel is late", "my password fails"])
TEXTS = [" ".join([*PHRASES[row], f"hello from number {i}"]) for i, row in enumerate(Y)]
DAYS = pd.date_range("2025-01-01", periods=120)


def model():
    return cn.ComesClassifier(learner="kernel", random_state=0)


@pytest.mark.parametrize(
    "written",
    [
        lambda days: days,
        lambda days: days.strftime("%Y-%m-%d"),
        lambda days: days.strftime("%d/%m/%Y"),
        lambda days: days.strftime("%d/%b/%y %I:%M %p"),
        lambda days: days.strftime("%a, %d %b %Y %H:%M:%S GMT"),
        lambda days: (days - pd.Timestamp(0)) // pd.Timedelta(seconds=1),
    ],
)
def test_moving_only_the_date_changes_no_prediction(written):
    table = pd.DataFrame({"text": TEXTS, "opened": written(DAYS)})
    fitted = model().fit(table, Y)
    later = table.assign(opened=written(DAYS + pd.Timedelta(days=400)))
    assert list(fitted.feature_names_in_) == ["text"]
    assert (fitted.predict_proba(later) == fitted.predict_proba(table)).all()
    assert any("opened" in note for note in fitted.report_.notes)


def test_a_named_date_is_a_feature_within_its_period_and_warns_outside_it():
    table = pd.DataFrame({"born": DAYS, "tags": np.where(np.arange(120) < 60, "old", "young")})
    fitted = model().fit(cn.load(table, "tags", features=["born"]))
    assert fitted.predict_tags(table[["born"]].iloc[[5, 115]]) == [["old"], ["young"]]
    with pytest.warns(cn.ComesWarning, match=r"outside the training period.*born \(2\)"):
        far = fitted.predict_proba(pd.DataFrame({"born": ["2026-01-01", "2090-01-01"]}))
    assert (far[0] == far[1]).all()


@pytest.mark.parametrize("written", [lambda cell: cell, json.dumps, repr])
def test_nested_values_are_features_only_if_named(written):
    spans = [[[i, i + 5, f"{name} cue"] for name in NAMES[row]] for i, row in enumerate(Y)]
    table = pd.DataFrame({"text": TEXTS, "spans": [written(cell) for cell in spans]})
    table["meta"] = [written({"by": f"rater {i % 3}", "seen": i}) for i in range(120)]
    encoder = TableEncoder.fit(table)
    assert encoder.columns == ["text"] and "spans, meta" in " ".join(encoder.notes)
    assert TableEncoder.fit(table, text=["spans"]).text_columns == ["text", "spans"]
    assert TableEncoder.fit(table, keep=["meta"]).columns == ["text", "meta"]


def test_the_encoder_is_the_same_in_any_order_of_the_rows():
    rng = np.random.default_rng(0)
    n = 24_000  # enough for any step that looks at a sample
    half_numbers = np.where(rng.random(n) < 0.5, rng.integers(10**5, size=n).astype(str), "a b c ")
    table = pd.DataFrame(
        {
            "price": rng.lognormal(size=n),
            "weight": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "shop": rng.integers(1500, size=n).astype(str).astype(object) + "x",
            "mixed": half_numbers.astype(object) + rng.choice(["", "1", "2"], n),
        }
    )
    table["mixed"] = table.mixed.where(table.mixed.str.contains("a"), "q" + table.mixed)
    orders = [table, table.sort_values("price"), table.sample(frac=1, random_state=0)]
    plans = [TableEncoder.fit(rows.reset_index(drop=True)).to_dict() for rows in orders]
    assert plans[0] == plans[1] == plans[2]


def test_hugging_face_columns_and_class_names():
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=list(NAMES))
    text = datasets.Value("string")
    features = datasets.Features({"text": text, "tags": datasets.List(label), "first": label})
    indices = [np.flatnonzero(row).tolist() for row in Y]
    columns = {"text": TEXTS, "tags": indices, "first": [[*row, -1][0] for row in indices]}
    data = datasets.Dataset.from_dict(columns, features).shuffle(seed=0)
    expected = [NAMES[row].tolist() for row in data["tags"]]

    fitted = model().fit(data["text"], data["tags"])
    assert fitted.label_names_ == list(NAMES)
    for X in (data["text"], data.select_columns("text"), data.with_format("numpy")["text"]):
        assert [sorted(tags) for tags in fitted.predict_tags(X)] == expected
    assert model().fit(data["text"], data["first"]).label_names_ == list(NAMES)


def test_a_label_s_name_becomes_a_row_like_a_text_s():
    table = pd.DataFrame({"size": np.arange(120) % 7 + 1, "text": TEXTS})
    featurizer, X = fit_featurizer(as_dataset(table), Choices())
    rows = featurizer.label_rows([TEXTS[3]], Choices()).toarray()
    assert rows[0, 0] == 0 and np.allclose(rows[0, 1:], X[3].toarray()[0, 1:])
    numbers, _ = fit_featurizer(as_dataset(table[["size"]]), Choices())
    assert numbers.label_rows(["billing"], Choices()) is None


DEBERTA_V3 = {
    "relative_attention": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 256,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "position_biased_input": False,
}


def make_encoder(folder, kind="bert", pooling=None, half=False, **settings):
    transformers = pytest.importorskip("transformers")
    library = pytest.importorskip("sentence_transformers")
    torch = pytest.importorskip("torch")
    letters = [prefix + c for prefix in ("", "##") for c in string.ascii_lowercase]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokens), num_hidden_layers=1, **sizes, **settings
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        body = transformers.AutoModel.from_config(config)
    (body.half() if half else body).save_pretrained(folder)
    vocabulary = {token: i for i, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    if pooling:
        source = library.SentenceTransformer(str(folder), device="cpu")
        source[1] = type(source[1])(16, pooling_mode=pooling)
        source.save(str(folder), create_model_card=False)
    return str(folder)


@pytest.mark.parametrize(
    "recipe",
    [
        {"kind": "deberta-v2", **DEBERTA_V3},
        {"pooling": "cls"},
        {"pooling": ("max", "weightedmean", "lasttoken", "mean", "mean_sqrt_len_tokens")},
        {"half": True},
    ],
)
def test_fine_tuning_starts_from_the_encoder_s_own_vectors_in_single_precision(recipe, tmp_path):
    folder = make_encoder(tmp_path, **recipe)
    from comes_nb.features.finetuning import TextEncoder

    source = embedding.open_encoder(folder, "cpu")
    encoder = TextEncoder.load(folder)
    rebuilt = TextEncoder(**json.loads(json.dumps(encoder.facts()))).eval()
    rebuilt.load_state_dict(encoder.state_dict())
    texts = ["the parcel is late", "my password fails"]
    features = rebuilt(rebuilt.tokens(texts)).detach().numpy()
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    assert np.allclose(features, source.encode(texts, normalize_embeddings=True), atol=2e-3)
    assert {str(x.dtype) for x in [*source.parameters(), *rebuilt.parameters()]} == {
        "torch.float32"
    }


def test_a_missing_encoder_is_blamed_on_being_offline_only_if_that_is_the_cause(
    monkeypatch, tmp_path
):
    pytest.importorskip("sentence_transformers")
    monkeypatch.setenv("COMES_NB_OFFLINE", "1")
    with pytest.raises(FileNotFoundError, match="COMES_NB_OFFLINE forbids a download"):
        embedding.Embedder.load("nobody/never-downloaded")
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(FileNotFoundError, match="JSON") as caught:
        embedding.Embedder.load(tmp_path)
    assert "OFFLINE" not in str(caught.value)
