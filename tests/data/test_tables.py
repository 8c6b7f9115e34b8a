import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from lipbnn.data import own
from lipbnn.data.extent import Extent
from lipbnn.data.prepare import summarize
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

X = np.random.default_rng(0).integers(0, 256, (6, 9), np.uint8)
X[0, :2] = 0
Y = np.arange(6) % 2
PIXELS = pd.DataFrame(X).add_prefix("p")
TABLE = pd.concat([pd.Series(Y, name="label"), PIXELS], axis=1)
FLOATS = (PIXELS / 255).assign(label=Y.astype(float))
CLEAN = TABLE.to_csv(index=False)
QUOTED = PIXELS.assign(label=np.array(["ash", "oak"])[Y]).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def savetxt(**options):
    text = io.StringIO()
    np.savetxt(text, TABLE.to_numpy(), **options)
    return text.getvalue()


def load(folder, content, **reading):
    """The same table as the training and as the test part, so that no split hides the order of its rows."""
    for name in ("my_train.csv", "my_test.csv"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return own.load(folder, Reading(**reading))


SAME = {
    "clean": (CLEAN, {}),
    "byte-order mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "CR": (CLEAN.replace("\n", "\r"), {}),
    "gzipped": (gzip.compress(CLEAN.encode()), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "spaces after commas": (CLEAN.replace(",", " , "), {}),
    "semicolons and decimal commas": (FLOATS.to_csv(index=False, sep=";", decimal=","), {}),
    "quoted decimal commas": (FLOATS.to_csv(index=False, decimal=","), {}),
    "titles": ("sep=,\nMy digits; class, 2024\nLabel,,,,,,,,,\n\n" + CLEAN, {}),
    "blank rows": (CLEAN.replace("\n", "\n\n,,,,,,,,,\n  \n"), {}),
    "margins": ("".join(f",{line},,\n" for line in CLEAN.splitlines()), {}),
    "joined files": (HEADER + "".join(LINES[:3]) + HEADER + "".join(LINES[3:]), {}),
    "columns out of order": (TABLE.iloc[:, ::-1].to_csv(index=False), {}),
    "other columns": (TABLE.assign(file="a.png", notes=[None] * 5 + ["ok"]).to_csv(index=False), {}),
    "row numbers": (TABLE.to_csv(), {}),
    "id column": (TABLE.to_csv(index_label="ID"), {}),
    "numbers for names": (pd.DataFrame(X).assign(Class=Y).to_csv(index=False), {}),
    "only numbers for names": (TABLE.to_csv(index=False, header=list(range(10))), {"label_column": 0}),
    "a column y of y and n": (PIXELS.assign(y=np.array(["n", "y"])[Y]).to_csv(index=False), {}),
    "quoted text": (QUOTED, {}),
    "spaces after quotes": (QUOTED.replace(",", " , "), {}),
    "labels from 1": (TABLE.assign(label=Y + 1).to_csv(index=False), {}),
    "text labels": (TABLE.assign(label=np.array(["NA", "é; a, b"])[Y]).to_csv(index=False), {}),
    "named label column": (CLEAN.replace("label", "Shape name"), {"label_column": "shape_name"}),
    "label column by position": (CLEAN.replace("label", "shape"), {"label_column": 1}),
    "no header": (FLOATS.to_csv(index=False, header=False), {"label_column": -1}),
    "numpy": (savetxt(header=HEADER.strip().replace(",", " ")), {}),
    "numpy without header": (savetxt(delimiter=","), {"label_column": 1}),
}


@pytest.mark.parametrize("form", SAME)
def test_tables_are_the_same_however_they_are_saved(tmp_path, form):
    content, reading = SAME[form]
    dataset = load(tmp_path, content, **reading)
    assert np.array_equal(dataset.x_train, X.reshape(6, 1, 3, 3))
    assert dataset.y_test.tolist() == Y.tolist()
    assert own.survey(tmp_path / "my_test.csv", Reading(**reading)).extent == Extent(5, 1, (1, 3, 3))


UNCLEAR = {
    "line 8 has nothing in column 'p1'": CLEAN + "1,2,,4,5,6,7,8,9,10\n",
    "line 8 has 'NaN' in column 'p0'": CLEAN + "1,NaN,3,4,5,6,7,8,9,10\n",
    "line 8 has 'x' in column 'p8'": CLEAN + "1,2,3,4,5,6,7,8,9,x\n",
    "line 8 has 3 cells, but the table has 10": CLEAN + "1,2,3\n",
    "line 8 has no label": CLEAN + ",2,3,4,5,6,7,8,9,10\n",
    "line 8 has 'NA' in place of a label": CLEAN + "NA,2,3,4,5,6,7,8,9,10\n",
    "line 8 has 'l' in place of a label": CLEAN + "l,2,3,4,5,6,7,8,9,10\n",
    "line 7 has 'Total' in place of a label": TABLE.assign(label=[*"ababa", "Total"]).to_csv(index=False),
    "line 8 has 11 cells": CLEAN + "1,2,3,4,5,6,7,8,9,0,5\n",
    "'1,024' in line 8 has decimals or thousands": CLEAN.replace(",", ";") + "1;1,024;3;4;5;6;7;8;9;10\n",
    "set `label_column`": "".join(LINES),
    "runs from '1' to 'y'": "1,2,3,4,y\n5,3,2,1,n\n7,7,7,7,y\n",
    "runs from 'y' to": "y" + "".join(LINES)[1:],
    "'label' and 'class' could both hold the labels": TABLE.assign(**{"class": Y}).to_csv(index=False),
    "10 values, which do not make a grey square": TABLE.assign(p9=3).to_csv(index=False),
    "'a', 'b', 'c' are not named like pixels": TABLE.set_axis(["label", *"abcdefghi"], axis=1).to_csv(index=False),
    "'V1', 'V2', 'V3' are not named like pixels": "V1,V2,V3,V4,Amount,class\n0,1,0,1,7,a\n1,0,1,0,8,b\n",
    "line 8 cannot be split": CLEAN + '1,2,3,4,5,6,7,8,9,"10\n' + LINES[0],
    "label in line 2 runs on into the next row": QUOTED.replace('"ash"', '"ash', 1),
    "not UTF-8": CLEAN.encode("utf-16"),
    "no rows under the header": HEADER,
    "no table": "",
    "cannot be read": gzip.compress(CLEAN.encode())[:-20],
}


@pytest.mark.parametrize("message", UNCLEAR)
def test_what_is_wrong_or_unclear_is_named(tmp_path, message):
    with pytest.raises(LipbnnError, match=f"in my_train.csv, .*{message}"):
        load(tmp_path, UNCLEAR[message])


def measurements(header, label):
    """Columns in capitals hold fractions, and all others 0 and 1. The label follows Y."""
    random = np.random.default_rng(0)
    cells = {name: random.random(6) if name.isupper() else np.arange(6) // 3 for name in header.split(",")}
    return pd.DataFrame(cells | {label: Y}).to_csv(index=False)


@pytest.mark.parametrize(
    ("header", "label"),
    [
        ("age,FARE,class,survived", "survived"),
        ("x,y,z,activity", "activity"),
        ("X,Y,Z,activity", "activity"),
        ("sold,PRICE,category", "sold"),
        ("source,target,AMOUNT,fraud", "fraud"),
        ("digit,q1,q2,passed", "digit"),
        ("X,y,label1,label2", "label1"),
    ],
)
def test_a_label_with_a_rival_must_be_named(tmp_path, header, label):
    content = measurements(header, label)
    with pytest.raises(LipbnnError, match="`label_column`"):
        load(tmp_path, content, features=True)
    assert load(tmp_path, content, features=True, label_column=label).y_train.tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("header", "label"),
    [("LENGTH,WIDTH,class", "class"), ("id,y,x1,x2", "y"), ("age,label,sex", "label"), ("age,sex,target", "target")],
)
def test_a_label_without_a_rival_is_found_and_named(tmp_path, header, label):
    dataset = load(tmp_path, measurements(header, label), features=True)
    assert dataset.y_train.tolist() == Y.tolist()
    assert f"column '{label}'" in summarize(dataset)


def test_whole_numbers_with_many_values_are_no_rival_of_a_label_at_either_end(tmp_path):
    table = pd.DataFrame({"id": range(60), "age": np.arange(60) // 2, "class": np.arange(60) % 2, "bmi": 21.5})
    for order in (["age", "bmi", "class"], ["id", "class", "age", "bmi"]):
        assert load(tmp_path, table[order].to_csv(index=False), features=True).classes == ("0", "1")
    with pytest.raises(LipbnnError, match="in 'class' or in another column: 'age'"):
        load(tmp_path, table.to_csv(index=False), features=True)


def test_a_header_of_numbers_is_not_taken_for_an_example(tmp_path):
    content = "kind,400,410,420\na,3,1,2\nb,2,2,1\n"
    with pytest.raises(LipbnnError, match="`label_column` under `data` to 'kind'"):
        load(tmp_path, content, features=True, label_column=1)
    assert load(tmp_path, content, features=True, label_column="kind").classes == ("a", "b")


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": TABLE.assign(stage=["Training"] * 4 + ["PublicTest"] * 2)},
        {"train.csv": TABLE.assign(is_test=[0, 0, 0, 0, 1, 1])},
        {"train.csv": TABLE.assign(is_val=[0, 0, 0, 0, 1, 1])},
        {"train.csv": TABLE.assign(holdout_flag=[0, 0, 0, 0, 1, 1])},
        {"train.csv": TABLE, "val.csv": TABLE},
    ],
)
def test_a_split_of_the_users_is_not_replaced_unasked(tmp_path, files):
    for name, table in files.items():
        table.to_csv(tmp_path / name, index=False)
    with pytest.raises(LipbnnError, match="`random_split: true`"):
        own.survey(tmp_path, Reading())
    assert own.survey(tmp_path, Reading(random_split=True)).extent == Extent(5, 1, (1, 3, 3))


def test_a_number_may_be_a_name_or_a_position(tmp_path):
    with pytest.raises(LipbnnError, match="name or a position"):
        load(tmp_path, FLOATS.to_csv(index=False, header=list(range(10))), label_column=9)


def test_both_parts_have_their_columns_in_one_order(tmp_path):
    table = TABLE.set_axis(["label", *"abcdefghi"], axis=1)
    load(tmp_path, table.to_csv(index=False), features=False)
    table.iloc[:, ::-1].to_csv(tmp_path / "my_test.csv", index=False)
    with pytest.raises(LipbnnError, match="different orders"):
        own.load(tmp_path, Reading(features=False))


def test_too_much_data_is_refused_before_a_number_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("lipbnn.settings.limits.PIXEL_VALUES", 40)
    with pytest.raises(LipbnnError, match="more than the limit of 40"):
        load(tmp_path, CLEAN.replace(",0,", ",unread,"))


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("other columns", "These columns are left out: 'file', 'notes'."),
        ("row numbers", "These columns are left out: column 1."),
        ("id column", "These columns are left out: 'ID'."),
        ("titles", "These lines stand above the table, and are left out: 1, 2, 3."),
        ("margins", None),
        ("clean", None),
    ],
)
def test_what_is_left_out_is_named(tmp_path, form, note):
    notes = load(tmp_path, SAME[form][0]).notes
    assert notes == ((f"my_train.csv: {note}", f"my_test.csv: {note}") if note else ())


@pytest.mark.parametrize("parts", [("leaves_train.csv", "leavesTest.csv"), ("mytrain.csv", "mytest.csv")])
def test_every_table_in_a_folder_is_used_or_named(tmp_path, parts):
    (tmp_path / "notes").mkdir()
    for name in (*parts, "latest.csv", "notes/a.txt"):
        (tmp_path / name).write_text(CLEAN)
    dataset = own.load(tmp_path, Reading())
    assert (len(dataset.y_train), len(dataset.y_test)) == (6, 6)
    assert dataset.notes == ("These files and folders are left out: latest.csv, notes/.",)


@pytest.mark.parametrize("reading", [{}, {"label_column": 1}])
def test_a_test_file_without_labels(tmp_path, reading):
    load(tmp_path, CLEAN)
    PIXELS.to_csv(tmp_path / "my_test.csv", index=False)
    with pytest.raises(LipbnnError, match=r"in my_test.csv, the test file .*has no labels"):
        own.survey(tmp_path, Reading(**reading))


@pytest.mark.parametrize(
    ("name", "tool_sorts"), [("{0}x{1}", True), ("row{0}_col{1}", True), ("{0}x{1}", False), ("x{1}_y{0}", False)]
)
def test_names_with_two_numbers_keep_the_image_whole(tmp_path, name, tool_sorts):
    images = np.random.default_rng(0).integers(0, 256, (6, 1, 12, 12), np.uint8)
    names = [name.format(row, column) for row in range(12) for column in range(12)]
    table = pd.DataFrame(images.reshape(6, -1), columns=names).assign(label=Y)
    dataset = load(tmp_path, (table.sort_index(axis=1) if tool_sorts else table).to_csv(index=False))
    assert np.array_equal(dataset.x_train, images)
    assert bool(dataset.notes) == tool_sorts


def test_names_that_count_no_square_need_a_shape(tmp_path):
    table = pd.DataFrame(np.full((6, 16), 200), columns=[f"{r}x{c}" for r in range(2) for c in range(8)])
    with pytest.raises(LipbnnError, match="count 2×8 pixels"):
        load(tmp_path, table.assign(label=Y).to_csv(index=False))
