"""Texts and tags as real tools export them: every kind of cell, long tables, JSON and fastText."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from comes_nb.data._cells import NoSuchColumn
from comes_nb.loading import load, load_chunks
from comes_nb.notes import Caution

CASES = Path(__file__).parent / "fixtures" / "tags"
EXPECTED = json.loads((CASES / "expected.json").read_text())
TAGS = [["bug", "ui"], ["docs"], ["bug"], ["docs", "ui"], ["ui"], ["bug", "docs", "ui"]] * 2
NAMES = ["bug", "docs", "ui"]
Y = [[int(name in row) for name in NAMES] for row in TAGS]
X = [[i + 0.5] for i in range(len(TAGS))]
TEXTS = [f'the page number {i} does not load, and I said "why" twice' for i in range(len(TAGS))]


@pytest.fixture
def write(tmp_path):
    def write(content, name="file.csv"):
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def table(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"x": np.arange(rows) + 0.5, **columns})


def warnings(data):
    return " ".join(note for note in data.notes if isinstance(note, Caution))


def is_right(data):
    return (data.label_names, data.labels.tolist(), data.X.tolist()) == (NAMES, Y, X)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample_gives_its_expected_values(name):
    case = EXPECTED[name]
    data = load(CASES / name, **case["kwargs"])
    assert sorted(data.label_names) == case["label_names"]
    assert (len(data.labels), data.labels.sum()) == (case["rows"], case["total_tags"])
    assert data.X.shape[0] == case["rows"]


CELLS = {
    "JSON": json.dumps,
    "Python tuple": lambda tags: repr(tuple(tags)),
    "NumPy": lambda tags: str(np.array(tags)),
    "NumPy repr": lambda tags: repr(np.array(tags, object)),
    "list of NumPy strings": lambda tags: str(list(np.array(tags))),
    "R": lambda tags: f"c({json.dumps(tags)[1:-1]})" if len(tags) > 1 else tags[0],
    "PostgreSQL": lambda tags: "{" + ",".join(tags) + "}",
    "Java": lambda tags: "[" + ", ".join(tags) + "]",
    "angles": lambda tags: "".join(f"<{tag}>" for tag in tags),
    "brackets": lambda tags: "".join(f"[{tag}]" for tag in tags),
    "bars around": lambda tags: "|" + "|".join(tags) + "|",
    "hashtags": lambda tags: " ".join(f"#{tag}" for tag in tags),
    "quoted": lambda tags: ", ".join(f'"{tag}"' for tag in tags),
    "fastText": lambda tags: " ".join(f"__label__{tag}" for tag in tags),
    "objects": lambda tags: json.dumps([{"id": 7, "name": tag, "default": True} for tag in tags]),
    "yes or no": lambda tags: json.dumps({name: name in tags for name in NAMES}),
    "fenced": lambda tags: f"Sure!\n```json\n{json.dumps({'labels': tags})}\n```\nAnything else?",
    "fenced plainly": lambda tags: f"```\n{', '.join(tags)}\n```",
    "chatty": lambda tags: f"I'd say these apply: {json.dumps(tags)}. See [1] for why.",
    "thinking": lambda tags: f'<think>Is it ["spam"]? No.</think>\n{json.dumps(tags)}',
    "with reasons": lambda tags: json.dumps({"reason": "It is slow, so...", "intents": tags}),
    "lead-in": lambda tags: f"**Labels:** {', '.join(tags)}.\n\nLet me know if you need more!",
    "reasons first": lambda tags: f"Reasoning: it is slow, so...\nTags: {', '.join(tags)}",
    "reasons last": lambda tags: f"`{'`, `'.join(tags)}`\n\nExplanation: it is slow, so...",
    "sentence": lambda tags: f"The relevant tags are {' and '.join(tags)}.",
    "bullets": lambda tags: "Here you go:\n" + "".join(f"- **{t}**: it says so\n" for t in tags),
    "numbered": lambda tags: "\n".join(f"{k}. {tag}" for k, tag in enumerate(tags, 1)),
    "glued fastText": lambda tags: "".join(f"__label__{tag}" for tag in tags),
    "choices": lambda tags: json.dumps([{"result": [{"value": {"choices": tags}}]}]),
    **{
        mark: mark.join
        for mark in ("#", "/", " / ", "+", " & ", "::", " - ", " ", "\n", "、", ";#")
    },
}


@pytest.mark.parametrize("form", CELLS)
def test_every_way_of_writing_a_list(write, form):
    data = load(write(table(tags=[CELLS[form](tags) for tags in TAGS])))
    assert is_right(data) and not warnings(data)


@pytest.mark.parametrize(
    "form", [str, lambda r: str(np.array(r, float)), lambda r: "".join(map(str, r))]
)
def test_rows_of_marks_are_not_tags(write, form):
    data = load(write(table(labels=[form(row) for row in Y])))
    assert data.labels.tolist() == Y and data.label_names[2] == "labels[2]"


@pytest.mark.parametrize(
    "cells",
    [
        ["c#", "f#", "c++", ".net", "ci/cd", "r&d"],
        ["area/ui", "area/api", "kind/bug", "kind/ui"],
        ["High priority", "Low priority", "High risk"],
        ["038.9", "38.9", "250.0", "250.00", "007", "7", "+1", "1"],
        ["Rail (tram, metro)", "Bus"],
        ["topic: billing", "category: ui", "I can't log in", "int[]", "1. Poor", "2. Good"],
    ],
)
def test_a_single_tag_stays_as_written(write, cells):
    assert sorted(load(write(table(tags=cells * 2))).label_names) == sorted(cells)


def test_numbers_in_lists_stay_as_written(write):
    data = load(write(table(tags=["038.9;38.9", "250.0", "250.00;+1", "[250.00, 7]", "007;7"])))
    assert sorted(data.label_names) == ["+1", "007", "038.9", "250.0", "250.00", "38.9", "7"]


def test_an_option_may_hold_a_comma(write):
    data = load(write(table(tags=["Yes, often, Bus", "Bus", "Yes, often", "Bike, Yes, often"])))
    assert data.label_names == ["Bike", "Bus", "Yes, often"]


@pytest.mark.parametrize(
    "cells, advice, options, count",
    [
        (
            ["New York", "York", "New Mexico", "Mexico"],
            "'New Mexico'.*--tag-separator",
            {"tag_separator": ";"},
            4,
        ),
        (
            [f"t{i}=t{i + 1}" for i in range(30)],
            "occur once.*--tag-separator",
            {"tag_separator": "="},
            31,
        ),
        (
            ["No Finding", "Mass|Edema", "Mass"] * 8,
            "--no-tag 'No Finding'",
            {"no_tag": "no finding"},
            2,
        ),
        (["none", "a;b"], "'none' counts as no tag", {"literal_tags": True}, 3),
        (["tags;a", "tags;b"] * 10, "'tags' is in every row", {"tag_separator": "|"}, 2),
    ],
)
def test_a_doubtful_reading_warns_and_an_option_settles_it(write, cells, advice, options, count):
    path = write(table(topics=cells))
    assert pd.Series(warnings(load(path, "topics"))).str.contains(advice).all()
    settled = load(path, "topics", **options)
    assert len(settled.label_names) == count and not warnings(settled)


def test_na_can_be_a_tag(write):
    path = write(table(tags=["NA;EU", "EU", "NA"]))
    with pytest.raises(ValueError, match="line 4.*--literal-tags"):
        load(path)
    assert load(path, literal_tags=True).labels.tolist() == [[1, 1], [1, 0], [0, 1]]
    assert "--literal-tags" in warnings(load(path, missing_labels=0))


@pytest.mark.parametrize(
    "names", ["Labels Labels Labels", "tag1 tag2 tag3", "tags/0 tags/1 tags/2", "Tag Tag.1 Tag.2"]
)
@pytest.mark.parametrize("gap", ["", "NA"])
def test_tags_spread_over_columns(write, names, gap):
    slots = pd.DataFrame([(tags + [gap] * 2)[:3] for tags in TAGS], columns=names.split())
    path = write(pd.concat([pd.DataFrame(X, columns=["x"]), slots], axis=1))
    assert is_right(load(path)) and is_right(load(path, names.split()[0].rstrip("/01")))


def test_ratings_are_not_taken_for_numbered_tags(write):
    path = write(table(label_1=[2, 3, 2, 0], label_2=[2, 3, 3, 3]))
    with pytest.raises(ValueError, match="line 2, column 'label_1'"):
        load(path, "label_*")


def test_a_slip_in_a_label_column_does_not_make_it_a_feature(write):
    path = write(table(label_a=[0, 1] * 5, label_b=[0, 1] * 4 + [1, "yse"]))
    with pytest.raises(ValueError, match="line 11, column 'label_b'"):
        load(path)


def test_unknown_cells(write):
    path = write(table(a=[1, -1, 0], b=[None, 1, 0], tags=["p", None, "[]"]))
    data = load(path, "a,b", missing_labels="unknown")
    assert data.labels.tolist() == [[1, 0], [0, 1], [0, 0]]
    assert data.unknown.tolist() == [[False, True], [True, False], [False, False]]
    assert load(path, "tags", missing_labels="unknown").unknown.ravel().tolist() == [
        False,
        True,
        False,
    ]
    assert load(path, "a,b", missing_labels=0).unknown is None
    with pytest.raises(ValueError, match="mix -1 .column 'a'.*--missing-labels unknown"):
        load(path, "a,b")


@pytest.fixture
def long():
    wide = table(tag=TAGS).assign(photo_id=[f"p{i}" for i in range(len(TAGS))])
    return wide.explode("tag").sort_values(["tag", "x"], kind="stable")


def in_order(data):
    order = data.X[:, 0].argsort()
    data.X, data.labels = data.X[order], data.labels[order]
    return data


def test_a_row_per_tag_in_one_file(write, long):
    assert is_right(in_order(load(write(long))))
    assert is_right(in_order(load(write(long.assign(id=range(len(long)))))))
    stamped = write(long.assign(votes=np.arange(len(long)) % 5))
    assert "--merge-by 'photo_id'" in warnings(load(stamped))
    assert is_right(in_order(load(stamped, merge_by="photo_id", ignore="votes")))
    nameless = write(long.drop(columns="photo_id"))
    assert "--merge-by 'x'" in warnings(load(nameless))
    assert is_right(in_order(load(nameless, merge_by="x")))


def test_a_row_per_pair_with_its_verdict(write):
    rows = [
        (i, i + 0.5, name, y) for i, row in enumerate(Y) for name, y in zip(NAMES, row, strict=True)
    ]
    assert is_right(load(write(pd.DataFrame(rows, columns=["id", "x", "label", "value"]))))


def test_a_customer_with_several_tickets_is_not_one_example(write):
    data = load(write(table(customer_id=["a", "b", "c"] * 4, tag=["bug", "ui"] * 6)))
    assert len(data.labels) == 12 and not warnings(data)


@pytest.mark.parametrize("key", ["photo_id", "id"])
def test_a_row_per_tag_in_a_second_file(write, long, key):
    photos = long.drop_duplicates("x").sort_values("x")[["photo_id", "x"]]
    features = write(photos.rename(columns={"photo_id": key}))
    pairs = long[["photo_id", "tag"]].assign(user=range(len(long)))
    assert is_right(load(features, write(pairs, "tags.csv")))
    data = load(
        features, write(pairs[pairs.photo_id != "p0"], "tags.csv"), missing_labels="unknown"
    )
    assert data.labels[1:].tolist() == Y[1:] and data.unknown.sum(axis=1).tolist() == [3] + [0] * 11


def test_a_table_of_tags_with_its_own_id_is_not_joined_by_chance(write):
    features = write(table(id=range(12)))
    pairs = pd.DataFrame({"post_id": range(12), "tag": TAGS}).explode("tag")
    path = write(pairs.assign(id=range(len(pairs))), "tags.csv")
    with pytest.raises(ValueError, match="id, post_id could each.*--merge-by"):
        load(features, path)
    assert is_right(load(features, path, merge_by="post_id"))


RECORDS = [
    {"id": i, "x": x, "tags": tags} for i, ((x,), tags) in enumerate(zip(X, TAGS, strict=True))
]
DOCUMENTS = {
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "list": json.dumps(RECORDS),
    "indented": json.dumps(RECORDS, indent=1),
    "indented, one after another": "\n".join(json.dumps(r, indent=1) for r in RECORDS),
    "wrapped": json.dumps({"version": 2, "data": RECORDS}),
    "by id": json.dumps({f"k{r['id']}": {"x": r["x"], "tags": r["tags"]} for r in RECORDS}),
    "nested": json.dumps(
        [{"meta": {"x": r["x"]}, "labels": {"choices": r["tags"]}} for r in RECORDS]
    ),
    "numbers as text": json.dumps([r | {"x": str(r["x"])} for r in RECORDS]),
    "lists": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    **{o: pd.DataFrame(RECORDS).to_json(orient=o) for o in ("columns", "index", "split")},
}


@pytest.mark.parametrize("form", DOCUMENTS)
def test_every_layout_of_json(write, form):
    assert is_right(load(write(DOCUMENTS[form], "export")))


@pytest.mark.parametrize(
    "last, message",
    [
        ('{"x": 1, "ta', "line 13 is not valid JSON"),
        ("[1, 2]", "line 13 is not an object"),
        ('{"x": 1, "tags": [], "tags": ["a"]}', "line 13: the key 'tags' occurs twice"),
        ('{"x": "many", "tags": []}', "line 13, column 'x'"),
    ],
)
def test_bad_json_names_the_line(write, last, message):
    with pytest.raises(ValueError, match=message):
        load(write(DOCUMENTS["lines"] + "\n" + last, "file.jsonl"))


@pytest.fixture
def tickets(write, tmp_path):
    frame = pd.DataFrame({"id": [f"T{i}" for i in range(len(TAGS))], "text": TEXTS, "tags": TAGS})
    frame.to_parquet(tmp_path / "file.parquet")
    frame.assign(tags=frame.tags.str.join(";")).to_excel(tmp_path / "file.xlsx", index=False)
    lines = [
        " ".join(f"__label__{t}" for t in tags) + f" {text}\n"
        for text, tags in zip(TEXTS, TAGS, strict=True)
    ]
    jsonl = frame.to_json(orient="records", lines=True)
    written = [write(frame), write(jsonl, "file.jsonl"), write("".join(lines), "file.txt")]
    return [*written, tmp_path / "file.parquet", tmp_path / "file.xlsx"]


def test_text_is_a_feature_and_is_carried_along_in_every_format(tickets):
    first = load(tickets[0])
    for data in map(load, tickets):
        assert data.labels.tolist() == Y and (data.X != first.X).sum() == 0
        assert data.frame.text.tolist() == data.ids.text.tolist() == TEXTS


def test_text_and_ids_override_the_guess(write):
    path = write(table(note=TEXTS, code=["red car", "blue car"] * 6, tags=TAGS))
    assert load(path).encoder.text_columns == ["note"]
    data = load(path, ids="note", text="code")
    assert data.encoder.text_columns == ["code"] and list(data.ids) == ["note", "code"]


def test_chunks_add_up_to_the_whole(tickets, write):
    whole = load(tickets[0])
    others = [write("\n".join(TEXTS), "plain.txt"), write(pd.DataFrame({"Text": TEXTS}), "one.csv")]
    for path in tickets + others:
        chunks = list(load_chunks(path, 5, encoder=whole.encoder))
        assert [chunk.X.shape[0] for chunk in chunks] == [5, 5, 2], path.name
        assert [text for chunk in chunks for text in chunk.ids.iloc[:, -1]] == TEXTS
        assert (whole.X[5:10] != chunks[1].X).sum() == 0 and chunks[2].files == [path]


def test_weights_and_groups_are_not_features(write):
    frame = table(w=[1, 2.5, 0], author=["a", "b", "a"], tags=["p", "q", "p"])
    data = load(write(frame), sample_weight="w", groups="author")
    assert (data.weights.tolist(), data.groups.tolist()) == ([1, 2.5, 0], [0, 1, 0])
    assert data.feature_names == ["x"]
    with pytest.raises(ValueError, match="line 3, column 'w'.*not a weight"):
        load(write(frame.assign(w=[1, -1, 1])), sample_weight="w")


def test_a_missing_column_has_its_own_error(write):
    with pytest.raises(NoSuchColumn, match="file.csv: there is no column 'topics'") as error:
        load(write(table(tags=TAGS)), "topics")
    assert error.value.missing == ["topics"]


def test_names_of_two_words_are_not_split_for_one_chance_match(write):
    names = ["barbecue sauce", "barbecue", "sauce", "almond milk", "cast iron", "slow cooking"]
    data = load(write(table(tags=[*names, "ice cream", "eggs", "rice", "tea", "soup"])))
    assert set(names) < set(data.label_names) and "'barbecue sauce' is one tag" in warnings(data)
    assert load(write(table(tags=["1 5", "2 7", "3"]))).label_names == list("12357")
    assert "'b and a' is one tag" in warnings(load(write(table(tags=["a, b", "b and a"]))))


def test_exports_of_annotation_and_survey_tools(write):
    studio = [
        {
            "data": {"x": x},
            "annotations": [{"result": [{"value": {"choices": tags}}]}],
            "drafts": [],
        }
        for (x,), tags in zip(X, TAGS, strict=True)
    ]
    assert is_right(load(write(json.dumps(studio), "studio.json")))
    boxes = pd.DataFrame(Y, columns=NAMES).replace({0: "Unchecked", 1: "Checked"})
    assert is_right(load(write(table(**boxes)), NAMES))


def test_empty_tag_cells_warn_only_if_they_look_unlabelled(write):
    assert not warnings(load(write(table(tags=["a", "", "b", "a"] * 10))))
    assert "--missing-labels unknown" in warnings(
        load(write(table(tags=["a", "b"] * 15 + [""] * 10)))
    )


EXPORTS = CASES.parent / "exports"
SAMPLES = json.loads((EXPORTS / "expected.json").read_text())


def tags_of(data):
    return [[data.label_names[j] for j in np.flatnonzero(row)] for row in data.labels]


@pytest.mark.parametrize("name", sorted(set(SAMPLES) - {"raters_long.csv"}))
def test_each_export_gives_its_expected_values(name):
    case = SAMPLES[name]
    data = load(EXPORTS / name, **case["load"], encode=False)
    assert (data.label_names, len(data.labels)) == (case["labels"], case["rows"])
    assert tags_of(data)[:3] == case["first"]
    assert np.count_nonzero(data.unknown) == case.get("unknown_cells", 0)
    allowed = {"id", "ResponseId", "multi_label", "text", "data.text", "sequence", "Q1"}
    assert set(data.frame) <= allowed


def test_a_row_per_rater_is_one_example_unasked():
    data = load(EXPORTS / "raters_long.csv")
    assert (len(data.labels), len(data.votes.row), list(data.frame)) == (120, 360, ["text"])
    assert "360 answers on 120 rows" in " ".join(data.notes)


# Ann is right, Bob forgets "ui", and Cy, who saw only the first half, adds "docs".
SAID = [
    *((i, "ann", tags) for i, tags in enumerate(TAGS)),
    *((i, "bob", [tag for tag in tags if tag != "ui"]) for i, tags in enumerate(TAGS)),
    *((i, "cy", sorted({*tags, "docs"})) for i, tags in enumerate(TAGS[:6])),
]
RATED = pd.DataFrame(
    [(f"t{i}", TEXTS[i], who, k + 0.5, ";".join(tags)) for k, (i, who, tags) in enumerate(SAID)],
    columns=["task", "text", "annotator", "seconds", "tags"],
)
MARKS = pd.DataFrame([[int(name in tags) for name in NAMES] for *_, tags in SAID], columns=NAMES)
WIDE = RATED.replace("", "none").pivot(index="task", columns="annotator", values="tags")
WIDE = WIDE.loc[RATED.task[:12]].reset_index().assign(text=TEXTS)


def lines(records):
    return "\n".join(map(json.dumps, records))


def studio_task(i):
    def annotation(who, tags, **more):
        result = [{"value": {"text": ["hmm"]}}, {"value": {"rating": 3}}]
        result += [{"value": {"choices": tags}}] if tags else []
        return {"completed_by": {"id": who, "email": "x@example.org"}, "result": result, **more}

    given = [annotation(who, tags) for k, who, tags in SAID if k == i]
    return {
        "id": i,
        "data": {"text": (TEXTS + ["Nobody answered this"])[i]},
        "annotations": [*given, annotation("dee", ["spam"], was_cancelled=True)],
        "predictions": [annotation("model", ["spam"], score=0.9)],
        "total_annotations": len(given),
    }


def prodigy_task(i, who, **more):
    return {"text": TEXTS[i], "_input_hash": -i, "_annotator_id": who, "_timestamp": i, **more}


BY_SOURCE = {
    "long": (RATED, {}),
    "long, named": (RATED.rename(columns={"annotator": "who"}), {"source": "who"}),
    "long, without an identifier": (RATED.drop(columns="task"), {}),
    "long, with an identifier for each answer": (RATED.assign(id=range(30)), {}),
    "long, with reasons": (RATED.assign(reason=[f"{TEXTS[0]} and so {k}" for k in range(30)]), {}),
    "long, with a slip": (RATED.assign(text=[*RATED.text[:29], f" {RATED.text[29]} "]), {}),
    "long, 0/1": (RATED.drop(columns="tags").join(MARKS), {"labels": NAMES}),
    "long, a row per tag": (RATED.assign(tags=RATED.tags.str.split(";")).explode("tags"), {}),
    "long, answered again": (pd.concat([RATED[:2].assign(tags="docs;ui"), RATED]), {}),
    "wide": (WIDE, {"sources": "ann,bob,cy"}),
    "Label Studio": (json.dumps(list(map(studio_task, range(13)))), {}),
    "Label Studio's CSV": (
        RATED.rename(columns={"task": "id", "seconds": "lead_time"}).assign(
            annotation_id=range(30), created_at="2025-01-02"
        ),
        {},
    ),
    "Prodigy, choices": (
        lines(prodigy_task(i, who, accept=tags, answer="accept") for i, who, tags in SAID),
        {},
    ),
    "Prodigy, binary": (
        lines(
            prodigy_task(i, who, label=name, answer="accept" if name in tags else "reject")
            for i, who, tags in SAID
            for name in NAMES
        ),
        {},
    ),
}


def votes_of(data):
    votes = data.votes
    pairs = zip(votes.row.tolist(), votes.source, votes.tags, strict=True)
    return sorted((i, votes.names[k], np.array(NAMES)[x == 1].tolist()) for i, k, x in pairs)


@pytest.mark.parametrize("form", BY_SOURCE)
def test_every_layout_of_sources_gives_the_same_votes(write, form):
    content, options = BY_SOURCE[form]
    for given in [write(content, "export"), *([content] if form == "long" else [])]:
        data = load(given, **options)
        assert votes_of(data) == sorted(SAID) and (data.votes.tags >= 0).all()
        assert data.labels.tolist() == Y and data.frame.to_numpy().tolist() == [[t] for t in TEXTS]


def test_sources_in_a_second_file(write):
    features = write(WIDE[["task", "text"]].rename(columns={"task": "id"}))
    answers = RATED[["task", "annotator", "tags"]].rename(columns={"task": "item_id"})[::-1]
    assert votes_of(load(features, write(answers, "tags.csv"))) == sorted(SAID)
    wide = write(WIDE.drop(columns="text").rename(columns={"task": "id"})[::-1], "tags.csv")
    assert votes_of(load(features, wide, sources="ann:cy")) == sorted(SAID)


def test_votes_follow_their_rows_and_labels():
    data = load(RATED, rename={"UI": "bug", "docs": None}, encode=False)
    some = data.take(np.array([7, 3]))
    assert some.label_names == ["bug"] and some.labels.tolist() == [[0], [1]]
    assert some.votes.row.tolist() == [0, 0, 1, 1, 1] and some.votes.tags.sum() == 2


def test_a_blank_source_was_not_asked_unless_the_user_says_so():
    assert "--missing-labels 0" in warnings(load(WIDE, sources="ann:cy", encode=False))
    assert len(load(WIDE, sources="ann:cy", missing_labels=0, encode=False).votes.row) == 36


def test_raters_under_another_name_draw_a_warning():
    frame = RATED.rename(columns={"annotator": "person"})
    assert "--source 'person'" in warnings(load(frame, encode=False))
    assert not warnings(load(frame, groups="task", encode=False))
    each_once = RATED[:12].assign(annotator=["ann", "bob"] * 6)
    data = load(each_once, encode=False)
    assert data.votes is None and not warnings(data)


def test_doccano_with_several_users(write):
    given = [[{"label": t, "user": w} for k, w, x in SAID if k == i for t in x] for i in range(12)]
    data = load(
        write(lines({"text": t, "annotations": x} for t, x in zip(TEXTS, given, strict=True)))
    )
    assert votes_of(data) == sorted(pair for pair in SAID if pair[2])


def test_an_export_is_predicted_task_by_task(write):
    path = write(BY_SOURCE["Label Studio"][0], "tasks.json")
    assert len(load(path, [], encoder=load(path).encoder).frame) == 13


SCORES = [[0.9 if y else 0.4 for y in row] for row in Y]
SCORED = {
    "parallel lists": table(labels=[NAMES] * 12, scores=SCORES),
    "in one cell": table(tags=[json.dumps({"labels": NAMES, "scores": x}) for x in SCORES]),
    "pairs": table(tags=[list(zip(NAMES, x, strict=True)) for x in SCORES]),
    "maps": table(tags=[dict(zip(NAMES, x, strict=True)) for x in SCORES]),
    "objects": table(tags=[[{"label": t, "score": 0.9} for t in tags] for tags in TAGS]),
}


@pytest.mark.parametrize("form", SCORED)
def test_scores_are_cut_and_the_user_is_told_how(write, form):
    for given in (SCORED[form], write(SCORED[form])):
        assert is_right(data := load(given)) and "--min-score" in warnings(data)
    assert load(given, min_score=0.95).labels.sum() == 0


def test_columns_of_scores_need_a_cut():
    frame = table(**pd.DataFrame(SCORES, columns=NAMES))
    with pytest.raises(ValueError, match="column 'bug'.*--min-score"):
        load(frame, NAMES)
    assert is_right(load(frame, NAMES, min_score=0.5))


@pytest.mark.parametrize("reply", ["I'm sorry, I can't help with that.", '```json\n["bug", "u'])
def test_a_reply_that_is_no_answer_is_a_missing_label(write, reply):
    path = write(table(tags=['["bug"]', reply]))
    with pytest.raises(ValueError, match="line 3.*--missing-labels unknown"):
        load(path)
    assert load(path, missing_labels="unknown").unknown.tolist() == [[False], [True]]


def test_spacy_s_training_data_leaves_absent_labels_open(write):
    rows = [[TEXTS[0], {"cats": {"bug": True, "ui": False}}], [TEXTS[1], {"cats": {"ui": True}}]]
    data = load(path := write(json.dumps(rows), "train.json"), encode=False)
    assert data.unknown.tolist() == [[False, False], [True, False]] and "absent" in warnings(data)
    assert load(path, missing_labels=0, encode=False).unknown is None


def test_qualtrics_previews_and_abandoned_responses(write, tmp_path):
    rows = [
        ["Response Type", "Finished", "Response ID", "Your age?", "Which apply?"],
        ["Survey Preview", "True", "R_0", "99", "test"],
        ["IP Address", "False", "R_1", "30", ""],
        *(
            ["IP Address", "True", f"R_{x}", x, ",".join(t)]
            for (x,), t in zip(X, TAGS, strict=True)
        ),
    ]
    frame = pd.DataFrame(rows, columns=["Status", "Finished", "ResponseId", "Q1", "Q2"])
    frame.to_excel(tmp_path / "survey.xlsx", index=False)
    for given in (write(frame), tmp_path / "survey.xlsx", frame):
        assert is_right(load(given, "Q2"))
