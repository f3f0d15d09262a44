"""The picture loader and the readers of picture sets."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import comes_nb as cn
from comes_nb.pictures.coco import read_coco
from comes_nb.pictures.cub import read_cub
from comes_nb.pictures.files import Pictures, open_picture
from comes_nb.pictures.voc import _CLASSES, read_voc


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def album(tmp_path):
    """Four noisy JPEGs, 001.jpg to 004.jpg."""
    (tmp_path / "album").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(4, 40, 60, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "album" / f"00{number + 1}.jpg")
    return tmp_path / "album"


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[("L", "jpg"), ("CMYK", "jpg"), ("P", "gif"), ("LA", "png")],
        *[("RGBA", "webp"), ("1", "bmp"), ("CMYK", "tif")],
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, suffix):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, 16:] = 255
    Image.fromarray(pixels).convert(mode).save(tmp_path / f"a.{suffix}", lossless=True)
    assert np.abs(np.asarray(open_picture(tmp_path / f"a.{suffix}"), int) - pixels).max() <= 2


def test_a_transparent_palette_entry_is_white(tmp_path):
    Image.new("P", (4, 4)).save(tmp_path / "a.png", transparency=0)
    assert np.asarray(open_picture(tmp_path / "a.png")).min() == 255


def test_floats_beyond_white_are_refused_not_clipped(tmp_path):
    Image.fromarray(np.full((4, 4), 200, np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match=r"a\.tif.*between 0 and 1"):
        open_picture(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_large_rotated_photo_is_upright_at_any_size(tmp_path, suffix):
    pixels, exif = np.zeros((640, 320), np.uint8), Image.Exif()
    pixels[:320], exif[0x0112] = 255, 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / f"a.{suffix}", exif=exif)
    for at_least in (None, 70):
        loaded = np.asarray(open_picture(tmp_path / f"a.{suffix}", at_least))
        assert loaded.shape[:2] == ((160, 80) if at_least and suffix == "jpg" else (640, 320))
        assert loaded[5].min() > 250 and loaded[-5].max() < 5


def test_check_names_every_bad_file(album):
    pictures = Pictures(album)
    (album / "001.jpg").write_bytes((album / "001.jpg").read_bytes()[:-300])
    (album / "002.jpg").write_text("<html>Not found</html>")
    (album / "003.jpg").unlink()
    message = r"3 of the .*001\.jpg: .*truncated.*002\.jpg: not a picture.*003\.jpg: there is no"
    for call in (pictures.check, pictures.digests):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    "source", [[], [1, 2], np.zeros((3, 4)), np.zeros((2, 8, 8)), np.zeros((2, 3, 8, 8), np.uint8)]
)
def test_other_things_are_not_pictures(source):
    with pytest.raises(ValueError, match="pictures must be"):
        Pictures(source)


def test_a_folder_is_read_without_hidden_files_and_says_what_it_skips(album):
    write(album, {"._001.jpg": "junk", ".cache/5.jpg": "junk", "phone.heic": "unknown"})
    data = cn.load(album, labels=[])
    assert list(data.ids.file) == ["001.jpg", "002.jpg", "003.jpg", "004.jpg"]
    assert data.labels.shape == (4, 0) and "phone.heic" in " ".join(data.notes)


@pytest.mark.parametrize(
    "text",
    [
        'file,tags\n003.jpg,"sea, sun"\n001.jpg,sea\n',
        "tags;image_id\nsea|sun;003\nsea;001\n",
        ",name,sea,sun\n1,album\\003.JPG,1,1\n2,001.jpg,1,0\n",
        "file,price,tags\n003.jpg,2,sea;sun\n001.jpg,4,sea\n",
    ],
)
def test_tables_name_their_pictures(album, text):
    write(album.parent, {"tags.csv": text})
    data = cn.load(album.parent / "tags.csv", pictures=album)
    assert data.X.paths == [album / "003.jpg", album / "001.jpg"]
    assert data.label_names == ["sea", "sun"] and data.labels.tolist() == [[1, 1], [1, 0]]


def test_a_whole_number_among_names_finds_its_picture(tmp_path):
    for name in ("1.png", "a.png"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    table = pd.DataFrame({"file": [1.0, "a.png"], "tags": ["sun", "sea"]})
    assert [path.name for path in cn.load(table, pictures=tmp_path).X.paths] == ["1.png", "a.png"]


def test_ambiguous_names_and_columns_are_refused(album):
    with pytest.raises(ValueError, match="a, b could each name the pictures"):
        cn.load(pd.DataFrame({"a": [1, 2], "b": [3, 4], "tags": "sea"}), pictures=album)
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4], "tags": ["sea", "sun"]})
    assert cn.load(frame, pictures=album, features="b").X.paths[0].name == "003.jpg"
    Image.new("L", (4, 4)).save(album / "003.png")
    with pytest.raises(ValueError, match="several files"):
        cn.load(frame, pictures=album, features="b")


def test_bad_files_are_left_out_only_on_request(album):
    text = "file,tags,true_tags\n001.jpg,a,\n009.jpg,b,b\n002.jpg,a,a\n003.jpg,a;b,b\n"
    write(album.parent, {"tags.csv": text, "album/002.jpg": ""})
    with pytest.raises(ValueError, match=r"line 3.*009\.jpg"):
        cn.load(album.parent / "tags.csv", pictures=album)
    data = cn.load(
        album.parent / "tags.csv", truth="true_tags", pictures=album, skip_unreadable=True
    )
    assert list(data.ids.file) == [path.name for path in data.X.paths] == ["001.jpg", "003.jpg"]
    assert data.labels.tolist() == [[1, 0], [1, 1]] and data.checked[1].tolist() == [0, 1]
    assert "'009.jpg', '002.jpg'" in " ".join(data.notes)


def voc_lists(root, split, codes):
    """Write the 20 lists of a split; `codes` are the cat's, and no other class is present."""
    for name in _CLASSES:
        other = -1 if any(codes.values()) else 0
        lines = [f"{key} {code if name == 'cat' else other:2}\n" for key, code in codes.items()]
        write(root, {f"ImageSets/Main/{name}_{split}.txt": "".join(lines)})


def test_voc2012_tests_on_val_as_its_test_labels_are_withheld(tmp_path):
    splits = {"train": {"a": 1, "b": 0}, "val": {"c": 1}, "test": {"d": 0}}
    for split, codes in (splits | {"trainval": splits["train"] | splits["val"]}).items():
        voc_lists(tmp_path, split, codes)
    write(tmp_path, {"JPEGImages/d.jpg": ""})
    data = cn.load(tmp_path)
    assert data.test_rows.tolist() == [False, False, True]
    assert data.labels.sum(axis=1).tolist() == [1, 0, 1] and "1 pictures have no" in data.notes[2]
    assert read_voc(tmp_path, difficult="drop").test_rows.tolist() == [False, True]
    write(tmp_path, {"ImageSets/Main/dog_train.txt": "a -1\n"})
    with pytest.raises(ValueError, match=r"dog_train\.txt .* the picture b"):
        read_voc(tmp_path)


def test_a_few_test_annotations_do_not_make_a_test_set(tmp_path):
    for split, codes in {"train": {"a": 1}, "val": {"b": 1}, "trainval": {"a": 1, "b": 1}}.items():
        voc_lists(tmp_path, split, codes)
    write(tmp_path, {"ImageSets/Main/test.txt": "c\nd\n", "Annotations/c.xml": "<annotation/>"})
    assert read_voc(tmp_path).test_rows.tolist() == [False, True]
    write(tmp_path, {"Annotations/d.xml": "<annotation/>"})
    assert read_voc(tmp_path).test_rows.tolist() == [False, False, True, True]


def test_coco_years_and_damage(tmp_path):
    instances = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 7, "name": "train"}],
        "annotations": [{"image_id": 1, "category_id": 7, "segmentation": [[0, 1]]}],
    }
    text, parts = json.dumps(instances), ("train2014", "val2014", "val2017")
    write(tmp_path, {f"annotations/instances_{part}.json": text for part in parts})
    write(tmp_path, {"images/val2014/a.jpg": ""})
    with pytest.raises(ValueError, match="several years"):
        read_coco(tmp_path)
    data = read_coco(tmp_path, 2014)
    assert list(data.ids.file) == ["train2014/a.jpg", "images/val2014/a.jpg"]
    assert data.test_rows.tolist() == [False, True]
    for damaged in (text[:-9], text.replace('"category_id": 7', '"category_id": 8')):
        write(tmp_path, {"annotations/instances_val2017.json": damaged})
        with pytest.raises(ValueError, match=r"instances_val2017\.json"):
            read_coco(tmp_path, 2017)


def test_cub_miniature_with_its_malformed_lines(tmp_path):
    ids, labels = [1, 2275, 9364], np.random.default_rng(0).integers(2, size=(3, 312))
    lines = [
        f"{picture} {j + 1} {labels[i, j]} 3 {'0  ' * (picture > 1 and j > 8)}27.708\n"
        for i, picture in enumerate(ids)
        for j in range(312)
    ]
    assert sum(len(line.split()) == 6 for line in lines) == 606
    root, name = tmp_path / "CUB_200_2011", "attributes/image_attribute_labels.txt"
    write(tmp_path, {"attributes.txt": "".join(f"{j + 1} has::{j}\n" for j in range(312))})
    write(root, {"images.txt": "".join(f"{i} 001.Albatross/{i}.jpg\n" for i in ids)})
    write(root, {"train_test_split.txt": "9364 0\n1 1\n2275 1\n", name: "".join(lines)})
    data = cn.load(root)
    assert (data.labels == labels).all() and data.test_rows.tolist() == [False, False, True]
    assert data.X.paths[1] == root / "images/001.Albatross/2275.jpg"
    for broken, message in ((lines[:-1], "no line for picture 9364"), (lines * 2, "twice")):
        write(root, {name: "".join(broken)})
        with pytest.raises(ValueError, match=message):
            read_cub(root)


def test_reading_pictures_needs_no_torch(album):
    program = (
        "import sys, comes_nb as cn; cn.load(sys.argv[1], labels=[]).X.check();"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, album], check=True)


def test_real_voc2007_lists(data_folder):
    folder = data_folder / "images/voc2007_labels_only"
    data, generous = read_voc(folder), read_voc(folder, difficult="positive")
    assert data.labels.shape == (9963, 20) and np.bincount(data.test_rows).tolist() == [5011, 4952]
    assert generous.labels.sum() - data.labels.sum() == 1226
    assert [round(d.labels.sum(axis=1).mean(), 3) for d in (data, generous)] == [1.437, 1.560]


def test_real_samples(data_folder):
    voc, coco = data_folder / "images/voc2012_100", cn.load(data_folder / "images/tiny_coco")
    counts = [read_voc(voc, difficult=rule).labels.sum() for rule in ("negative", "positive")]
    assert counts == [149, 164]
    assert coco.labels.shape == (100, 80) and coco.labels.sum() == 340
    assert coco.test_rows.sum() == 50 and (~coco.labels.any(axis=0)).sum() == 21
    assert len(read_coco(data_folder / "images/tiny_coco", empty="drop").X) == 97
    assert not coco.X.unreadable() and not read_voc(voc).X.unreadable()


def test_both_real_scene_tables_agree(data_folder):
    folder = data_folder / "images/miml_scenes"
    flags, tags = (cn.load(folder / f"miml_labels_{i}.csv", pictures=folder) for i in (1, 2))
    assert flags.X.paths == tags.X.paths and flags.label_names == tags.label_names
    assert flags.labels.shape == (2000, 5) and (flags.labels == tags.labels).all()
    assert flags.labels.sum() == 2472
