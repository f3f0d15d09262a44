"""CSV, xlsx and Parquet as people save them, and what becomes of their columns."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from comes_nb.data._formats import csv
from comes_nb.features.table import TableEncoder
from comes_nb.loading import load

ROWS = [
    ["id", "price", "count", "city", "tags"],
    ["007", "1234.5", "3", "Köln", "café, sea"],
    ["008", "-2.25", "1200", "Paris", "sea"],
    ["009", "0.5", "5", "Köln", "sun"],
    ["010", "7.125", "8", "Paris", "café, sea, sun"],
]
X = [[1234.5, 3, 1, 0], [-2.25, 1200, 0, 1], [0.5, 5, 1, 0], [7.125, 8, 0, 1]]
Y = [[1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]]


def joined(separator=",", rows=ROWS):
    quoted = [[f'"{c}"' if separator.strip(" ") in c else c for c in row] for row in rows]
    return "".join(separator.join(row) + "\n" for row in quoted)


CLEAN, SEMICOLONS = joined(), joined(";")


@pytest.fixture
def read(tmp_path):
    def read(content, *args, **options):
        path = tmp_path / "file.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, *args, **options)

    return read


def notes(data):
    return " ".join(data.notes)


SAVED_AS = {
    "clean": CLEAN,
    "tabs": joined("\t"),
    "bars": joined("|"),
    "space after separator": joined(", "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",")
    .replace("1234", "1.234")
    .replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "sep line": "sep=;\n" + SEMICOLONS,
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": joined("\t").encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Stock, summer\n\n" + CLEAN,
    "padded title": "Stock;;;;\nRows:;4;;;\n;;;;\n" + SEMICOLONS,
    "group names": "item,measures,,place,\n" + CLEAN,
    "empty rows": CLEAN.replace("008", "\n  \n,,,,\n008") + ",,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,1239.875,1216,,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "case and spaces": CLEAN.replace("Paris,sea", " PARIS , Sea. ").replace("tags", "Tags "),
    "separate accents": CLEAN.replace("é", "e\u0301", 1).replace("ö", "o\u0308", 1),
    "a separator of its own": "sep=§\n" + joined("§"),
    "end-of-file mark": CLEAN + "\x1a",
    "some trailing separators": CLEAN.replace("sun\n", "sun,,\n"),
    "minus sign": CLEAN.replace("-", "−"),
    "mixed tag separators": CLEAN.replace("café, sea, sun", "café;sea|sun"),
    "Python lists": CLEAN.replace("café, sea, sun", "['café', 'sea', 'sun']"),
    "pandas index": "".join(
        f"{i - 1 if i else ''},{x}\n" for i, x in enumerate(CLEAN.splitlines())
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_data(read, form):
    data = read(SAVED_AS[form])
    assert data.X.tolist() == X and data.labels.tolist() == Y
    assert data.label_names == ["café", "sea", "sun"]
    assert data.ids["id"].tolist() == ["007", "008", "009", "010"]


def test_xlsx_parquet_and_a_dataframe_agree_with_csv(tmp_path):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0]).astype({"price": float, "count": int})
    with pd.ExcelWriter(tmp_path / "file.xlsx") as book:
        pd.DataFrame({"Read me": ["exported on Monday"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="stock", index=False, startrow=2, startcol=1)
    frame.assign(tags=frame.tags.str.split(", ")).set_index("id").to_parquet(tmp_path / "file.pq")
    for source in (tmp_path / "file.xlsx", tmp_path / "file.pq", frame):
        data = load(source)
        assert (
            data.X.tolist() == X and data.labels.tolist() == Y and data.ids["id"].iloc[0] == "007"
        )
    with pytest.raises(ValueError, match="no sheet 'other'; it has about, stock"):
        load(tmp_path / "file.xlsx", sheet="other")


def test_a_formula_without_a_result_is_not_an_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "tags"], [1.5, "=SUM(A1)"], [2.5, "a_b & c"]):
        book.active.append(row)
    book.save(tmp_path / "file.xlsx")
    assert load(tmp_path / "file.xlsx").label_names == ["=SUM(A1)", "a_b & c"]


@pytest.mark.parametrize(
    "yes, no",
    [("1", "0"), ("1.0", "0.0"), ("+1", "-1"), ("Yes", "no"), ("TRUE", "false"), ("X", "")],
)
def test_label_codings(read, yes, no):
    data = read(f"f,a,b\n0.5,{yes},{no}\n1.5,{no},{no}\n2.5,{yes},{no}\n", ["a", "b"])
    assert data.labels.tolist() == [[1, 0], [0, 0], [1, 0]] and data.X.shape == (3, 1)


@pytest.mark.parametrize("yes, gap", [("1", ""), ("1", "NaN"), ("yes", " "), ("x", "?")])
def test_a_missing_label_is_never_silently_zero(read, yes, gap):
    text = f"f,a,b\n0.5,{yes},{yes}\n1.5,{yes},{gap}\n"
    with pytest.raises(ValueError, match=r"file.csv: line 3, column 'b'.*missing label"):
        read(text, "a,b")
    assert [read(text, "a,b", missing_labels=v).labels[1, 1] for v in (0, 1)] == [0, 1]


def test_an_empty_tag_list_is_reported(read):
    data = read("f,tags\n0.5,a\n1.5,\n2.5,b\n")
    assert data.labels[1].tolist() == [0, 0] and "first in line 3" in notes(data)


@pytest.mark.parametrize(
    "text, labels, message",
    [
        ("f,a,b\n0.5,1,0\n1.5,-1,1\n", "a,b", "mix -1"),
        ("f,a,b\n0.5,1,0\n1.5,2,1\n", "a,b", "line 3, column 'a': '2'"),
        ("f,tags\n0.5,a\n1.5,n/a\n", None, "line 3, column 'tags'.*missing label"),
        ("f,a,b\n0.5,1,0\n", "a,c", "no column 'c'"),
        ("f,a,g\n0.5,1,2\n1.5,0,3\n", None, "--labels; the yes/no columns are a"),
        ("f,f,tags\n1,2,a\n", None, "more than one column is named 'f'"),
        ("f;tags\n1,234;a\n2,345;b\n", None, "line 2, column 'f'.*--decimal"),
        (CLEAN.replace("0.5", "-inf"), None, "line 4, column 'price'.*infinite"),
        (CLEAN.replace("0.5", "1e300"), None, "line 4, column 'price'.*too large"),
        (CLEAN.replace("0.5", "about 5"), None, "line 4, column 'price'.*not a number"),
        (CLEAN.replace('"', ""), None, "line 2 has 6 cells where 5"),
        (CLEAN[:-6], None, "line 5 opens a quote"),
        (CLEAN[:-25], None, "line 5 has 3 cells"),
        ("id,tags\na,x\nb,z\n", None, "no column can serve as a feature"),
        ("f,tags\n", None, "no rows"),
        ("", None, "empty"),
        (bytes(range(256)) * 4, None, "not text"),
    ],
)
def test_bad_tables_name_the_cause(read, text, labels, message):
    with pytest.raises(ValueError, match=message):
        read(text, labels)


def test_options_settle_what_is_ambiguous(read):
    text = "f;tags\n1,234;a b\n2,345;b c\n"
    assert [read(text, decimal=mark).X[0, 0] for mark in ",."] == [1.234, 1234]
    assert read(text, decimal=",", tag_separator=" ").label_names == ["a", "b", "c"]
    assert (
        read("f,tags\n1.5,море\n2,b\n".encode("cp1251"), encoding="cp1251").label_names[1] == "море"
    )
    assert read("400,410,7,8\n0.5,0.1,0,1\n", "7,8", header=1).encoder.columns == ["400", "410"]


def test_lists_of_numbered_tags_are_not_decimals(read):
    data = read("f;codes\n0,5;1,10\n1,5;2\n2,5;1,2\n", "codes")
    assert data.label_names == ["1", "2", "10"] and data.labels[0].tolist() == [1, 0, 1]


def test_single_letters_are_tags_unless_they_say_yes_and_no(read):
    assert read("f,tags\n0.5,x\n1.5,y\n").label_names == ["x", "y"]
    assert read("f,spam\n0.5,n\n1.5,y\n", "spam").labels.tolist() == [[0], [1]]


def test_a_column_may_change_type_between_blocks(read, monkeypatch):
    monkeypatch.setattr(csv, "_BLOCK", 1)
    monkeypatch.setattr(csv, "_PER_COLUMN", 100)
    rows = [f"{i % 2},{i % 3},a\n" for i in range(200)] + ["0.5,B,b\n"] * 200
    data = read("f,grade,tags\n" + "".join(rows))
    assert data.feature_names == ["f", "grade=0", "grade=1", "grade=2", "grade=b"]
    assert data.X[[1, -1]].tolist() == [[1, 0, 1, 0, 0], [0.5, 0, 0, 0, 1]]


CELLS = st.text('ab ,;"\n', max_size=6).filter(lambda text: text.strip())


@given(
    st.lists(st.tuples(CELLS, st.floats(-1e30, 1e30)), min_size=2, max_size=8),
    st.sampled_from(",;\t"),
)
def test_what_pandas_writes_is_read_back_exactly(tmp_path_factory, rows, separator):
    frame = pd.DataFrame(rows, columns=["note", "value"]).assign(tags="a")
    path = tmp_path_factory.mktemp("round") / "file.csv"
    frame.to_csv(path, sep=separator, index=False)
    data = load(path, ids="note")
    assert data.X[:, 0].tolist() == frame.value.tolist()
    assert data.ids.note.str.strip().tolist() == frame.note.str.strip().tolist()


@pytest.fixture
def leaky():
    rng = np.random.default_rng(0)
    truth = rng.random((60, 3)) < 0.3
    tagged = truth | (rng.random((60, 3)) < 0.4)
    names = np.array(["sea", "sky", "sun"])
    frame = pd.DataFrame({"indoors": rng.integers(0, 2, 60), "size": rng.random(60)})
    frame["tags"] = [";".join(names[row]) for row in tagged]
    frame[list(names)] = tagged * 1
    frame[[f"true_{name}" for name in names]] = truth * 1
    frame["dry"] = ~tagged[:, 0]
    frame["main topic"] = names[tagged.argmax(axis=1)]
    return frame, tagged, truth


@pytest.mark.parametrize("labels", [None, "tags", "sea,sky,sun", "sea:sun"])
def test_labels_never_leak_into_the_features(read, leaky, labels):
    frame, tagged, truth = leaky
    data = read(frame.to_csv(), labels)
    assert data.feature_names == list(data.frame) == ["indoors", "size"]
    assert (data.labels == tagged).all() and (data.truth == truth).all() and data.checked is None


def test_unlisted_label_columns(leaky):
    frame = leaky[0][["size", "sea", "sky", "sun"]]
    assert load(frame, "sea,sun").feature_names == ["size"]
    assert (
        load(frame.rename(columns=lambda c: c if c == "size" else f"y_{c}"), "y_sea,y_sky").X.shape[
            1
        ]
        == 1
    )
    assert "--ignore: sun" in notes(load(frame, "sea,sky"))
    assert load(frame, "sea,sky", ignore="sun").feature_names == ["size"]
    assert load(frame, "sea,sun", features="sky,size").feature_names == ["sky", "size"]
    assert "Warning: the yes/no columns were taken" in notes(load(frame))
    with pytest.raises(ValueError, match="second role: sea"):
        load(frame, "sea,sun", features="sea")


def test_checked_rows_from_columns_or_a_file(read, leaky, tmp_path):
    frame, _, truth = leaky
    expected = np.where(np.arange(60)[:, None] % 7 == 3, truth, np.nan)
    columns = ["true_sea", "true_sky", "true_sun"]
    frame[columns] = expected
    frame.insert(0, "item_id", [f"p{i}" for i in range(60)])
    frame.dropna()[["item_id", *columns[::-1]]][::-1].to_csv(tmp_path / "by_id.csv", index=False)
    frame[columns].to_csv(tmp_path / "by_position.csv", index=False)
    for source in ("true_*", tmp_path / "by_id.csv", str(tmp_path / "by_position.csv")):
        data = read(frame.to_csv(index=False), "tags", truth=source)
        np.testing.assert_equal(data.checked, expected)
        assert data.truth is None and data.feature_names == ["indoors", "size"]
    assert read(frame.to_csv(index=False), "tags").checked is None


def test_features_and_labels_in_separate_files(read, tmp_path):
    features, labels = "0.5,2\n1.5,3\n2.5,4\n", tmp_path / "y.csv"
    for text in ("1,0\n0,0\n1,1\n", "x,\n,\nx,x\n", "1 0 1\n0 0 1\n", "a\n\nb;a\n"):
        labels.write_text(text)
        data = read(features, labels)
        assert data.labels.tolist() == [[1, 0], [0, 0], [1, 1]] and data.X.shape == (3, 2)
    labels.write_text("1,0\n0,1\n")
    with pytest.raises(ValueError, match="y.csv: it has 2 rows for 3 examples"):
        read(features, labels)


def test_the_encoder_treats_a_row_alike_in_any_file(read):
    rows = [f"21/01/1970,{2 + k * 2} kg,{7 + k},a\n01/02/1970,,{7 + k},b\n" for k in range(3)]
    train = read("day,weight,shop_id,tags\n" + "".join(rows), features=["day", "weight", "shop_id"])
    assert train.X[0].tolist() == [20, 2, 1, 0, 0] and 2 <= (usual := train.X[1, 1]) <= 6
    encoder = TableEncoder.from_dict(json.loads(json.dumps(train.encoder.to_dict())))
    new = read(
        "SHOP_ID,extra,Weight,day\n8.0,x,,02/01/1970\n5,y,1,1970-01-03\n", [], encoder=encoder
    )
    assert new.X.tolist() == [[1, usual, 0, 1, 0], [2, 1, 0, 0, 0]]
    assert "not seen in training, or only once: SHOP_ID (1)" in notes(new)


def test_dates_that_could_be_either_are_not_guessed(read):
    data = read("day,f,tags\n01/02/2024,1.5,a\n03/04/2024,2.5,b\n", features=["day", "f"])
    assert data.feature_names == ["f"] and "day and month cannot be told apart" in notes(data)


def test_many_categories_give_a_sparse_matrix():
    frame = pd.DataFrame(
        {"shop": [f"s{i % 1200}" for i in range(3600)], "price": np.linspace(1, 2, 3600)}
    )
    features = TableEncoder.fit(frame).transform(frame)
    assert sparse.issparse(features) and features.shape == (3600, 1001) and features.nnz == 6600


def test_running_numbers_and_references_are_not_features():
    data = load(Path(__file__).parent / "fixtures" / "reading" / "sorted_by_tag.csv")
    assert list(data.frame) == ["text"] and "ticket_number" in data.ids
    rng = np.random.default_rng(0)
    running = 5000 + rng.integers(1, 9, 300).cumsum()
    frame = pd.DataFrame(
        {
            "price": rng.integers(1, 90_000, 300),
            "age": np.sort(rng.integers(18, 90, 300)),
            "ticket": running,
            "case": rng.permutation(running),
            "ref": rng.integers(10**8, 10**9, 300),
            "order": [f"R-{number}" for number in running],
            "tags": ["a"] * 150 + ["b"] * 150,
        }
    )
    data = load(frame)
    assert list(data.frame) == ["price", "age"] and "ticket, case, ref, order" in notes(data)


def test_our_own_predictions_are_not_features(leaky):
    frame = leaky[0][["size", "tags"]].assign(score_exam=np.linspace(0, 1, 60))
    scored = frame.assign(score_sea=leaky[1][:, 0] * 0.9, score_sun=leaky[1][:, 2] * 0.8)
    data = load(scored)
    assert data.feature_names == ["size", "score_exam"] and "score_sea, score_sun" in notes(data)


def test_rows_know_their_place_in_the_file(read):
    data = read('Stock\nx;;tags\n1,5;;"a\nb"\n\n2,5;;b\n3,5;;a\n')
    found = data.description
    assert (found.format, found.dialect.separator, found.header) == ("csv", ";", 2)
    assert found.columns == ["x", "Unnamed: 1", "tags"]
    assert found.syntax["tags"].separators == ("\n",)
    some = data.take(np.array([False, True, True]))
    assert some.places.tolist() == [6, 7] and some.row_numbers.tolist() == [2, 3]


@pytest.mark.parametrize(
    "name, said",
    [("candidates", "candidate"), ("partial_labels", "candidate"), ("noisy labels", None)]
    + [("complementary labels", "complementary"), ("tags", None), ("top_labels", None)],
)
def test_only_a_name_that_says_so_states_the_supervision(read, name, said):
    assert read(f"x,{name}\n0.5,a\n1.5,b\n", name).supervision == said
