"""The parsers that this project writes itself, and the faults and limits of reading.

What is written is read back, and a damaged file gives one clear error or a result.
"""

import csv
import gzip
import io
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from scipy.io import savemat

from comes_nb.data._formats import csv as csv_reader
from comes_nb.data._text import encoding_of
from comes_nb.data.dataset import LIMITS
from comes_nb.loading import load, load_chunks
from comes_nb.notes import Caution


def read(content, *args, name="file", **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, *args, **options)


def tidy(alphabet):
    return st.text(alphabet, min_size=1, max_size=6).map(lambda t: " ".join(t.split())).filter(bool)


def tags_of(data):
    return [{data.label_names[j] for j in np.flatnonzero(row)} for row in data.labels]


FASTTEXT = st.lists(
    st.tuples(st.sets(tidy("ab0#-é"), min_size=1, max_size=3), tidy('xy #%"é')),
    min_size=1,
    max_size=5,
)


def fasttext(rows, tags_last=False):
    lines = [[" ".join(f"__label__{tag}" for tag in sorted(tags)), text] for tags, text in rows]
    return "".join(" ".join(line[::-1] if tags_last else line) + "\n" for line in lines)


@given(FASTTEXT, st.booleans())
def test_fasttext_is_read_back(rows, tags_last):
    data = read(fasttext(rows, tags_last), encode=False)
    assert list(zip(tags_of(data), data.frame.text, strict=True)) == rows


VALUES = st.lists(
    st.text("aA?-, '\"%{}\\", min_size=1, max_size=4), min_size=3, max_size=3, unique=True
)
ARFF_ROWS = st.lists(
    st.tuples(st.floats(-1e9, 1e9), st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=5
)


def arff(values, rows, is_sparse=False):
    quoted = ["'" + v.replace("\\", "\\\\").replace("'", "\\'") + "'" for v in values]
    lines = ["@relation 'r: -C -1'", "@attribute x numeric", f"@attribute k {{{','.join(quoted)}}}"]
    form = "{{0 {!r}, 1 {}, 2 {}}}" if is_sparse else "{!r},{},{}"
    lines += ["@attribute y {0,1}", "@data", *(form.format(x, quoted[k], y) for x, k, y in rows)]
    return "\n".join(lines) + "\n"


@given(VALUES, ARFF_ROWS, st.booleans())
def test_arff_is_read_back(values, rows, is_sparse):
    data = read(arff(values, rows, is_sparse), encode=False)
    if is_sparse:
        X = data.X.toarray()
        found = zip(X[:, 0], X[:, 1:].argmax(axis=1), data.labels[:, 0], strict=True)
    else:
        found = zip(data.frame.x, map(values.index, data.frame.k), data.labels[:, 0], strict=True)
    assert list(found) == rows


SAMPLES = {
    "dense ARFF": arff(["a", "b c", "?"], [(0.5, 0, 1), (2.0, 1, 0), (3.5, 2, 1)]),
    "sparse ARFF": arff(["a", "b c", "?"], [(0.5, 0, 1), (2.0, 1, 0), (3.5, 2, 1)], True),
    "fastText": fasttext([({"a", "b"}, "one two"), ({"b"}, "two three")]),
    "tag cells": 'x,tags\n1.5,"[\'a\', \'b\']"\n2.5,"{""choices"": [""a""]}"\n3.5,<b>\n',
    "JSON": '{"x": 1.5, "tags": ["a"]}\n{"x": 2.5, "tags": ["a", "b"]}\n',
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_gives_a_result_or_one_line_that_names_the_file(kind):
    rng, whole, refused = np.random.default_rng(0), SAMPLES[kind].encode(), 0
    for _ in range(40):
        start = rng.integers(len(whole))
        junk = bytes(rng.choice(list(b"{}[],'\"?% \n\0\xff9"), rng.integers(3)).tolist())
        damaged = whole[:start] + junk + whole[start + rng.choice([0, 1, 9, 999]) :]
        try:
            data = read(damaged, name="broken")
        except ValueError as error:
            refused += 1
            assert "broken: " in str(error) and "\n" not in str(error)
            assert "cannot be read" not in str(error), damaged  # which hides a slip of the parser
        else:
            assert data.X.shape[0] == len(data.labels) > 0
    assert refused


@given(
    st.lists(
        st.tuples(st.text('ab ,"\n', max_size=5), st.sampled_from(["1", "2.5", "", "NA"])),
        min_size=1,
        max_size=10,
    ),
    st.sampled_from([1, 40, 10_000]),
)
def test_blocks_of_any_size_give_each_row_its_line(rows, size):
    file, lines = io.StringIO(), []
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["note", "value", "tags"])
    for note, value in rows:
        lines.append(file.getvalue().count("\n") + 1)
        writer.writerow([f"n{note}", value, "a"])
        file.write("\n" * (value == ""))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_reader, "_BLOCK", size)
        patch.setattr(csv_reader, "_PER_COLUMN", 0)
        data = read(file.getvalue(), ids="note", encode=False, separator=",")
    assert data.ids.note.tolist() == [f"n{note}" for note, _ in rows]
    assert data.ids.index.tolist() == lines


def test_a_stray_quote_does_not_swallow_rows():
    with pytest.raises(ValueError, match="line 2 opens a quote"):
        read('id\ttext\ttags\n1\t"Hello there\ta\n2\ta 5" disk\tb\n3\tfine\ta\n')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["a;b\n5 €;£\n", "a,b\n" + "é…,1\n" * 15_000], ids=len)
def test_unicode_is_always_recognised(tmp_path, encoding, text):
    (path := tmp_path / "file.csv").write_bytes(text.encode(encoding))
    assert path.read_bytes().decode(encoding_of(path)) == text


@pytest.mark.parametrize(
    "encoding, text",
    [
        ("cp1252", "Die Größe passt nicht – 5 € zurück"),
        ("cp1252", "El pedido llegó mañana a España"),
        ("cp1250", "Zamówienie dotarło za późno"),
        ("cp1251", "Заказ пришёл слишком поздно"),
        ("shift_jis", "注文した商品がまだ届いていません"),
    ],
)
def test_a_code_page_is_named_with_a_line_as_it_was_read(encoding, text):
    content = ("text,tags\n" + "".join(f"{text} {i},late\n" for i in range(9))).encode(encoding)
    data = read(content, encode=False)
    (warning,) = [note for note in data.notes if isinstance(note, Caution)]
    assert data.frame.text.iloc[0] == f"{text} 0" and f"line 2 reads '{text}" in warning
    assert not any(isinstance(x, Caution) for x in read(content, encoding=encoding).notes)
    with pytest.raises(ValueError, match="not all valid utf-8: line 2"):
        read(content, encoding="utf-8")


def test_a_code_page_is_told_far_down_a_file(tmp_path):
    text = "1,the order was late\n" * 4000 + "2,Заказ пришёл слишком поздно\n" * 100
    (path := tmp_path / "file.csv").write_bytes(text.encode("cp1251"))
    assert path.read_bytes().decode(encoding_of(path)) == text


def test_one_bad_byte_costs_one_character():
    data = load(Path(__file__).parent / "fixtures" / "reading" / "one_bad_byte.csv")
    assert data.label_names == ["größe", "verspätet"]
    assert data.frame.text.str.count("\ufffd").sum() == 1
    assert any(isinstance(x, Caution) and "not all valid UTF-8: line" in x for x in data.notes)


def test_codes_are_identifiers_and_case_tells_them_apart(tmp_path):
    data = read("barcode,x,tags\n" + "".join(f"{i * 7919:06},{i}.5,a\n" for i in range(300, 0, -1)))
    assert data.feature_names == ["x"] and data.ids.barcode.iloc[-1] == "007919"
    (tmp_path / "labels.csv").write_text("id,tags\nAx,b\nax,a\n")
    assert read("id,x\nax,0.5\nAx,1.5\n", tmp_path / "labels.csv").labels.tolist() == [
        [1, 0],
        [0, 1],
    ]


def test_the_decimal_mark_of_training_holds_at_prediction():
    comma = read("x;tags\n2.500;a\n1,5;b\n").encoder
    assert read("x;id\n2.500;a\n", [], encoder=comma).X.tolist() == [[2500]]
    with pytest.raises(ValueError, match="line 3, column 'x': '1.5' contradicts.*--decimal"):
        read("x;id\n2.500;a\n1.5;b\n", [], encoder=comma)
    assert read("x;id\n1.5;b\n", [], encoder=comma, decimal=".").X.tolist() == [[1.5]]
    assert read("x,id\n0.64,a\n1.125,b\n", [], encoder=comma).X.tolist() == [[0.64], [1.125]]
    point = read("x;tags\n2.500;a\n1.5;b\n").encoder
    with pytest.raises(ValueError, match="'0,5' contradicts"):
        read("x;id\n2.500;a\n0,5;b\n", [], encoder=point)


def test_a_workbook_s_merged_cells_line_ends_and_typed_numbers(tmp_path):
    book = openpyxl.Workbook()
    rows = [
        ["Stock"],
        ["x", "y", "tags"],
        [1.125, "0,5", "a_x000D_\nb"],
        ["1,5", 2.125],
        [2, None, "b"],
    ]
    for row in rows:
        book.active.append(row)
    for cells in ("A1:C1", "C3:C4", "A5:B5"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "file.xlsx")
    data = load(tmp_path / "file.xlsx")
    assert data.X.tolist() == [[1.125, 0.5], [1.5, 2.125], [2, 2]]
    assert tags_of(data) == [{"a", "b"}, {"a", "b"}, {"b"}]


def test_arff_follows_weka_on_case_gaps_dates_and_weights():
    header = "@relation 'r -C -1'\n@attribute g {AA,Aa,aa,NA,-}\n@attribute d date 'dd/MM/yyyy'\n"
    values = ["AA", "Aa", "aa", "NA", "-", "?"]
    rows = "\n".join(f"{value},0{day}/02/1970,1" for day in (1, 2) for value in values)
    data = read(header + "@attribute y {0,1}\n@data\n" + rows + ", {2.5}\n", features="g,d")
    assert len(np.unique(data.X, axis=0)) == 12 and (data.X[:6, -1] == 31).all()
    assert data.weights.tolist() == [1] * 11 + [2.5]
    with pytest.raises(ValueError, match="line 6, column 'd'.*declared format"):
        read(header + "@attribute y {0,1}\n@data\nAA,1970-02-01,1\n")


def test_a_matlab_object_beside_the_data_does_no_harm():
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + b"\0" * (-len(content) % 8)

    file, inner = io.BytesIO(), io.BytesIO()
    savemat(inner, {"v": np.ones((6, 1), np.uint32)})
    texts = b"".join(element(1, text) for text in (b"when", b"MCOS", b"datetime"))
    opaque = element(14, element(6, struct.pack("<II", 17, 0)) + texts + inner.getvalue()[128:])
    savemat(file, {"data": np.eye(4, 3), "target": np.eye(4, 2)})
    content = file.getvalue()
    for saved in (content + opaque, content[:128] + opaque + content[128:]):
        assert read(saved).X.tolist() == np.eye(4, 3).tolist()


def test_parquet_vectors_durations_and_parts(tmp_path):
    frame = pd.DataFrame(
        {
            "counts": [[1, 4], [3, 6], [5, 8]],
            "vector": [[0.5, 1.5], None, [2.5, 3.5]],
            "wait": pd.to_timedelta([1, 2, 3], "min"),
            "tags": [[7, 9], [2, 7], [2, 9]],
        }
    )
    for part in range(3):
        (tmp_path / f"year={2020 + part}").mkdir()
        frame[part : part + 1].reset_index(drop=True).astype(object).infer_objects().to_parquet(
            tmp_path / f"year={2020 + part}" / "part-0.parquet"
        )
    (tmp_path / "_SUCCESS").touch()
    data = load(tmp_path)
    assert data.X[1].tolist() == [3, 6, 1.5, 2.5, 120, 2021] and len(data.files) == 3
    assert data.label_names == ["2", "7", "9"]


def test_parquet_keeps_long_identifiers_and_its_own_columns(tmp_path):
    (folder := tmp_path / "year=2024").mkdir()
    ids = [2**62 + 1, None, 2**62 + 3]
    columns = {"id": ids, "x": [0.5, 1.5, 2.5], "tags": ["a", "b", "a"]}
    parquet.write_table(pa.table(columns), folder / "file.parquet")
    data = load(folder / "file.parquet")
    assert data.ids["id"].tolist() == ids and list(data.frame) == ["x"]


def test_parquet_parts_come_in_order_with_all_their_columns(tmp_path):
    for part in range(12):
        columns = {"x": [part + 0.5 if part else 0], "tags": ["a"]}
        columns |= {"late": [part / 4]} if part > 1 else {}
        parquet.write_table(pa.table(columns), tmp_path / f"part.{part}.parquet")
    frame = load(tmp_path, encode=False).frame
    assert frame.x.is_monotonic_increasing and frame.late.isna().sum() == 2


def test_strict_open_xml_gets_one_line(tmp_path):
    with zipfile.ZipFile(tmp_path / "file.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", '<workbook xmlns="http://purl.oclc.org/ooxml/main"/>')
    with pytest.raises(ValueError, match="Strict Open XML; save it as"):
        load(tmp_path / "file.xlsx")


def test_libsvm_in_any_order_and_with_blank_rows():
    data = read("4 3 2\n0 2:5 0:1\n\n1 1:2\n\n")
    assert data.X.toarray().tolist() == [[1, 0, 5], [0, 0, 0], [0, 2, 0], [0, 0, 0]]
    assert data.labels.tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("kind", ["tag cells", "dense ARFF", "fastText", "JSON", "libsvm"])
def test_a_file_is_closed_before_its_temporary_folder_goes(kind, monkeypatch, tmp_path):
    """On Windows the removal would fail, and its error would hide the real one."""
    opened, still_open, real_open = [], [], Path.open
    cleanup = tempfile.TemporaryDirectory.cleanup

    def recording_open(path, *args, **kwargs):
        opened.append(real_open(path, *args, **kwargs))
        return opened[-1]

    def checking_cleanup(folder):
        still_open.append([file.name for file in opened if not file.closed])
        cleanup(folder)

    good = SAMPLES.get(kind, "0 1:2\n" * 9)
    (tmp_path / "file.gz").write_bytes(gzip.compress((good + '__label__ "{ 1:\n' + good).encode()))
    monkeypatch.setattr(Path, "open", recording_open)
    monkeypatch.setattr(tempfile.TemporaryDirectory, "cleanup", checking_cleanup)
    for reader in (load, lambda path: list(load_chunks(path, 100))):
        with pytest.raises(ValueError, match=r"line \d"):
            reader(tmp_path / "file.gz")
    assert still_open == [[], []]


def test_a_line_has_a_limit(monkeypatch):
    monkeypatch.setitem(LIMITS, "characters in a line", 1000)
    for start in ("", "x,tags\n1,a\n", SAMPLES["dense ARFF"], SAMPLES["fastText"], "0 1:2\n" * 9):
        with pytest.raises(ValueError, match="line .* is too long, and the limit is 1,000"):
            read(start + "1" * 5000)


CAPPED = """
import resource, sys, psutil
from comes_nb.loading import load
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        load(path)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_limits_hold_under_a_cap_on_memory_and_time(tmp_path):
    with gzip.open(tmp_path / "one_line.csv.gz", "wb", 1) as file:
        file.write(b"1," * 15_000_000)
    (tmp_path / "wide.csv").write_text("1," * 1_000_000)
    with h5py.File(tmp_path / "empty.mat", "w") as file:
        file.create_dataset("data", (1990, 1_000_000), "f8", chunks=(10, 1000))
    paths = [tmp_path / n for n in ("one_line.csv.gz", "wide.csv", "empty.mat")]
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=True
    )
    expected = ["20,000,000 characters", "columns in a table", "about 31.8 GB"]
    for line, cause in zip(run.stdout.splitlines(), expected, strict=True):
        assert "too large" in line and cause in line
