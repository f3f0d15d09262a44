"""ARFF, MAT, libsvm, npz and archives: the faults of other readers, damage, and the limits."""

import bz2
import gzip
import io
import lzma
import shutil
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from comes_nb.data.dataset import LIMITS
from comes_nb.loading import load

X = np.array([[0.5, 0, 2], [0, 0, 1], [3, 4, 0], [0, 1.5, 0], [1, 1, 1]])
Y = np.array([[1, 0], [0, 1], [1, 1], [0, 0], [1, 0]])
XML = '<labels xmlns="http://mulan.sourceforge.net/labels"><label name="b"><label name="a"/></label></labels>'


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def same(data):
    return np.array_equal(dense(data.X), X) and np.array_equal(data.labels, Y)


def arff(relation="", first=False, is_sparse=False):
    features = [f"@attribute f{j} numeric" for j in range(3)]
    labels = ["@attribute a {0,1}", "@ATTRIBUTE b{0, 1}"]
    rows = [
        "{" + ", ".join(f"{j} {v:g}" for j, v in enumerate(row) if v) + "}"
        if is_sparse
        else ",".join(f"{v:g}" for v in row)
        for row in np.hstack([Y, X] if first else [X, Y])
    ]
    header = labels + features if first else features + labels
    return "\n".join(["% comment", f"@relation 'tiny: {relation}'", *header, "@data", *rows, ""])


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_arff_labels_by_meka_mulan_or_argument(write, first, is_sparse):
    count = 2 if first else -2
    assert same(load(write("meka.arff", arff(f"-C {count}", first, is_sparse))))
    path = write("tiny-train.arff", arff("", first, is_sparse))
    with pytest.raises(ValueError, match="--labels"):
        load(path)
    assert all(same(load(path, labels)) for labels in (count, ["a", "b"], write("other.xml", XML)))
    write("tiny.xml", XML)
    assert same(load(path)) and sparse.issparse(load(path).X) == is_sparse
    assert load(path, []).X.shape == load(path, "a").X.shape == X.shape


def test_arff_conflicts_are_refused_unless_the_c_is_stale(write):
    write("tiny.xml", XML)
    with pytest.raises(ValueError, match="different labels"):
        load(write("tiny.arff", arff("-C 2")))
    assert same(load(write("tiny.arff", arff("-C 2")), "a,b"))
    assert same(load(write("tiny.arff", arff("-C 2-weka.filters.unsupervised.attribute.Reorder"))))


@pytest.mark.parametrize(
    "rows",
    [
        "'it\\'s',1,no\n\"a, b\",0,'yes' % note\n'plain',0,no,{2}",
        "{}\n{0 'a, b',1 0,2 yes}\n{0 plain,1 0}",
    ],
)
def test_arff_values_are_unquoted_and_decoded_by_value(write, rows):
    header = "@attribute 'the kind' {'it\\'s','a, b',plain}\n@attribute a {1,0}\n@attribute \"b c\" {no,yes}"
    data = load(write("tiny.arff", f"@relation 'x -C -2'\n{header}\n@data\n{rows}\n"), encode=False)
    assert data.labels.tolist() == [[1, 0], [0, 1], [0, 0]] and data.label_names == ["a", "b c"]
    if data.frame is None:
        kinds = [data.feature_names[j].split("=")[1] for j in dense(data.X).argmax(axis=1)]
    else:
        kinds = data.frame["the kind"].tolist()
    assert kinds == ["it's", "a, b", "plain"]


@pytest.mark.parametrize(
    "is_sparse, row, message",
    [
        (False, "1,2,3,?,1", "line 14, column 'a'.*missing label"),
        (True, "{3 ?}", "line 14, column 'a'.*missing label"),
        (False, "1,2,3,2,1", "line 14, column 'a'.*not a declared value"),
        (False, "1,two,3,0,1", "line 14, column 'f1'"),
        (False, "1,2,3", "line 14 has 3"),
        (True, "{0 1, 4 1", "line 14 is not a row"),
        (True, "{5 1}", "line 14 is not a row"),
        (True, "{0 one}", "line 14, column 'f0': 'one'"),
        (True, "{1 inf}", "row 6, column 2.*infinite"),
    ],
)
def test_bad_arff_rows(write, is_sparse, row, message):
    with pytest.raises(ValueError, match=message):
        load(write("tiny.arff", arff("-C -2", is_sparse=is_sparse) + row))


def save_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if sparse.issparse(value):
                value, group = value.tocsc(), file.create_group(name)
                group.attrs["MATLAB_sparse"], group["jc"] = (
                    value.shape[0],
                    value.indptr.astype("u8"),
                )
                if value.nnz:
                    group["data"], group["ir"] = value.data, value.indices.astype("u8")
            else:
                file[name] = value.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_npz(path, variables):
    with path.open("wb") as file:
        np.savez(file, **{name: dense(value) for name, value in variables.items()})


@pytest.mark.parametrize("save", [savemat, save_v73, save_npz])
def test_matrices_in_any_orientation_and_coding(tmp_path, save):
    for x in (X, X.T, sparse.csc_matrix(X), sparse.csc_matrix(X.T)):
        for y in (Y, 2 * Y.T - 1, sparse.csc_matrix(Y.T * 1.0)):
            save(tmp_path / "tiny.bin", {"features": x, "Y": y})
            data = load(tmp_path / "tiny.bin")
            assert same(data) and sparse.issparse(data.X) == (
                sparse.issparse(x) and save is not save_npz
            )


def test_v73_all_zero_and_unknown_types(tmp_path):
    path = tmp_path / "tiny.mat"
    save_v73(path, {"data": sparse.csc_matrix((5, 3)), "target": Y})
    assert load(path).X.shape == (5, 3) and load(path).X.nnz == 0
    with h5py.File(path, "a") as file:
        file.create_group("thing").attrs["MATLAB_class"] = np.bytes_("function_handle")
    with pytest.raises(ValueError, match="thing is not a matrix"):
        load(path, features="thing")


def test_truth_reaches_training_only_when_asked_for(tmp_path):
    path, names = tmp_path / "tiny.mat", np.array(["sea", "sun"], object)
    savemat(
        path, {"data": X, "partial_labels": np.ones((2, 5)), "target": Y.T, "label_names": names}
    )
    data = load(path)
    assert data.labels.all() and (data.truth == Y).all() and data.checked is None
    assert data.label_names == ["sea", "sun"] and (load(path, truth="target").checked == Y).all()


def test_a_split_is_joined_and_marked(tmp_path):
    parts = {"X_test": X[4:], "y_test": Y[4:], "X_train": X[:4], "y_train": Y[:4]}
    np.savez(tmp_path / "tiny.npz", **parts)
    data = load(tmp_path / "tiny.npz")
    assert same(data) and data.test_rows.tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(
    "variables, message",
    [
        ({"X": X, "Y": np.eye(5)}, "--examples"),
        ({"X": X, "Y": Y[:4]}, "share no number of examples"),
        ({"X": X, "Y": np.where(Y, 1, np.nan)}, "row 0, column 1 is nan"),
        ({"X": X, "Y": Y - Y[:, ::-1]}, "ambiguous"),
        ({"X": np.where(X == 4, np.inf, X), "Y": Y}, "row 3, column 2"),
        ({"A": X, "B": Y}, r"\(A, B\); name them with --features"),
        ({"X": X, "Y": Y.astype(object)}, "Y is not a matrix"),
    ],
)
def test_bad_matrices(tmp_path, variables, message):
    np.savez(tmp_path / "tiny.npz", **variables)
    with pytest.raises(ValueError, match=f"tiny.npz: .*{message}"):
        load(tmp_path / "tiny.npz")


def test_square_labels_and_gaps(tmp_path):
    square = np.triu(np.ones((5, 5)))
    np.savez(tmp_path / "tiny.npz", X=np.where(X == 4, np.nan, X + 9), Y=square)
    data = load(tmp_path / "tiny.npz", examples="columns")
    others = np.delete(X[:, 1] + 9, 2)
    assert (data.labels == square.T).all() and others.min() <= data.X[2, 1] <= others.max()


LIBSVM = "0 1:0.5 3:2\n1 3:1\n0,1 1:3 2:4\n 2:1.5\n0 1:1 2:1 3:1 # note\n"


def test_libsvm_from_one_or_zero_and_with_a_header(write):
    from_zero = LIBSVM.replace("1:", "0:").replace("2:", "1:").replace("3:", "2:")
    for text in (LIBSVM, from_zero, "5 3 2\n" + from_zero):
        assert same(load(write("tiny.txt", text)))
    with pytest.raises(ValueError, match="promises 6 rows"):
        load(write("tiny.txt", "6 3 2\n" + from_zero))


def test_large_sparse_files_stay_sparse(tmp_path, write):
    n = 100_000
    sparse.save_npz(tmp_path / "big_X.npz", sparse.eye(n, format="csr"))
    np.save(tmp_path / "big_Y.npy", np.ones((n, 2), np.uint8))
    text = "".join(f"{i % 2} {i + 1}:1\n" for i in range(n))
    for path in (tmp_path / "big_X.npz", write("big.svm", text)):
        data = load(path)
        assert data.X.shape == (n, n) and data.X.nnz == n and data.labels.shape == (n, 2)


@pytest.fixture
def one_of_each(tmp_path, write):
    frame = pd.DataFrame(np.hstack([X, Y]), columns=["f", "g", "h", "label_a", "label_b"])
    frame.to_parquet(tmp_path / "tiny.parquet")
    frame.to_excel(tmp_path / "tiny.xlsx", index=False)
    savemat(tmp_path / "v5.mat", {"data": X, "target": Y})
    save_v73(tmp_path / "v73.mat", {"data": X, "target": Y})
    save_npz(tmp_path / "tiny.npz", {"X": X, "Y": Y})
    binary = sorted(tmp_path.iterdir())
    texts = {"tiny.csv": frame.to_csv(index=False), "tiny.arff": arff("-C -2"), "tiny.svm": LIBSVM}
    return binary, [write(name, text) for name, text in texts.items()]


def test_every_format_may_be_compressed(one_of_each, write, tmp_path):
    binary, text = one_of_each
    for path in binary + text:
        for suffix, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
            assert same(load(write(f"{path.name}.{suffix}", module.compress(path.read_bytes()))))
        for kind in ("zip", "gztar"):
            assert same(load(shutil.make_archive(tmp_path / "packed", kind, tmp_path, path.name)))


def test_truncated_files_get_a_message_with_their_name(one_of_each, write):
    binary, text = one_of_each
    for content in [path.read_bytes() for path in binary] + [gzip.compress(text[0].read_bytes())]:
        for share in (0.1, 0.5, 0.9):
            with pytest.raises(ValueError, match="cut.bin: "):
                load(write("cut.bin", content[: int(share * len(content))]))


def test_archive_members_stay_in_the_temporary_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny.zip", "w") as archive:
        archive.writestr(str(tmp_path / "outside.svm"), LIBSVM)
    assert same(load(tmp_path / "tiny.zip")) and not (tmp_path / "outside.svm").exists()


def test_claims_past_the_limits_are_refused_before_allocating(tmp_path, write, monkeypatch):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with h5py.File(tmp_path / "big.mat", "w") as file:
        file.create_dataset("data", (10**6, 10**6), "f8", chunks=(10, 10))
    paths = [tmp_path / "big.mat", write("big.npy", header.getvalue())]
    paths += [write("wide.svm", "0 2000000000:1\n"), write("many.svm", "1 1 999999999\n0 0:1\n")]
    monkeypatch.setitem(LIMITS, "unpacked bytes", 1000)
    for path in [*paths, write("big.gz", gzip.compress(b"1,2\n" * 1000))]:
        with pytest.raises(ValueError, match="too large: .* the limit is"):
            load(path)
