import bz2
import gzip
import io
import json
import lzma
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from places import DATA, needs_data
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss

from stepsweep.service.sweeps import views
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.spec.document import parse_yaml
from stepsweep.workers.data.encoding import dense

ROWS = [("1.5", "1200.25", "red", "yes"), ("", "3", "blue", "no"), ("-2.5", "4", "red", "no"), ("4", "5", "", "yes")]
HEADER = ("size", "mass", "colour", "label")
EXPECTED = [[1.5, 1200.25, 0, 1, 0], [1, 3, 1, 0, 0], [-2.5, 4, 0, 1, 0], [4, 5, 0, 0, 1]]


def table(separator=",", cell=str, rows=(HEADER, *ROWS), end="\n"):
    return "".join(separator.join(map(cell, row)) + end for row in rows)


def saved(save, *arguments, **options):
    save(*arguments, buffer := io.BytesIO(), **options) if arguments else save(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


SAME_TABLE = {
    "clean": table(),
    "tabs": table("\t"),
    "semicolons and decimal commas": table(";", lambda cell: cell.replace(".", ",")),
    "grouped thousands": table(";", lambda cell: cell.replace(".", ",").replace("1200", "1.200")),
    "quoted thousands": table(",", lambda cell: '"' + cell.replace("1200", "1,200") + '"'),
    "windows": "\ufeff" + table(end="\r\n"),
    "old mac": table(end="\r"),
    "spaces and question marks": table(", ", lambda cell: cell or "?"),
    "letter case": table(rows=[[name.upper() for name in HEADER], *ROWS])
    .replace("red", "RED", 1)
    .replace("no", "No", 1),
    "title": "Measurements, second batch\nexported today\n\n" + table(),
    "padded title": "Measurements,,,\n,,,\n" + table(),
    "separator hint": "sep=;\n" + table(";"),
    "empty rows": table(end="\n\n") + ",,,\n  \n",
    "empty last column": table(end=",\n"),
    "units and a total": table(
        rows=[HEADER, *((a, f"{b} kg", c, d) for a, b, c, d in ROWS), ("3", "1212.25", "Total", "")]
    ),
    "other spellings": table().replace("yes", "ｙｅｓ", 1).replace("no", "no.", 1),
    "gzip": gzip.compress(table().encode()),
    "bzip2": bz2.compress(table().encode()),
    "xz": lzma.compress(table().encode()),
    "parquet": saved(
        pq.write_table,
        pa.table(
            {
                "size": [1.5, None, -2.5, 4],
                "mass": [1200.25, 3, 4, 5],
                "colour": pa.array(["red", "blue", "red", None]).dictionary_encode(),
                "label": [True, False, False, True],
            }
        ),
    ),
    "aligned": "".join(f"{a or 'NA':>6} {b:>9}\t{c or '?':8}{d}\n" for a, b, c, d in (HEADER, *ROWS)),
    "single spaces": table(" "),
    "json lines": "".join(json.dumps({k: v for k, v in zip(HEADER, row, strict=True) if v}) + "\n" for row in ROWS),
    "arff": "% Made up\n@RELATION t\n@attribute size integer\n@attribute\t'mass'\tREAL\n@attribute colour string\n"
    + "@attribute label {yes, no}\n\n@data\n"
    + table(cell=lambda cell: cell or "?", rows=ROWS),
    "npz": saved(np.savez, x=np.array(EXPECTED), y=np.array(["b", "a", "a", "b"])),
    "libsvm": "4 1:1.5 2:1200.25 4:1\n2 1:1 2:3 3:1\r\n\n2.0 1:-2.5 2:4 4:1 # a comment\n4 1:4 2:5 5:1",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_one_table_however_it_is_saved(load, form):
    x, y = load(SAME_TABLE[form]).splits["train"]
    assert (dense(x).tolist(), y.tolist()) == (EXPECTED, [1, 0, 0, 1])


def test_without_a_header_the_target_is_given_by_position(load):
    for position in (4, -1, "Column4"):
        assert load(table(rows=ROWS), target_column=position).splits["train"].x.tolist() == EXPECTED


@given(st.lists(st.tuples(*[st.floats(-1e12, 1e12)] * 2), min_size=2, max_size=8), st.sampled_from(",;\t|"))
def test_numbers_come_back_exactly(read, rows, separator):
    text = table(separator, rows=[("a", "b", "y"), *((*row, at % 2) for at, row in enumerate(rows))])
    assert [(row["a"], row["b"]) for row in read(text).arrow().to_pylist()] == rows


@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [
        ("0.5", "NA", 0.5),
        ("0.5", "-nan", 0.5),
        ("7", " ? ", 7),
        ("0,5", "-", 0.5),
        ("0,5", "1,234", 1.234),
        ("0,5", "1.234", 1234),
        ("0.5", "1,234", 1234),
        ("7", "1,5", 1.5),
        ("7", "12 %", 0.12),
    ],
)
def test_a_late_cell_is_read_as_an_early_one_would_be(load, usual, late, expected):
    rows = [(usual, str(at % 2)) for at in range(300)]
    for position in (1, 250):
        text = table(";", rows=[("a", "y"), *rows[:position], (late, "1"), *rows[position:]])
        assert load(text).splits["train"].x[position, 0] == expected


def test_decimal_commas_in_one_column_make_points_thousands_in_another(load):
    assert load("a;b;y\n0,5;1.234;0\n1,5;5.678;1\n").splits["train"].x.tolist() == [[0.5, 1234], [1.5, 5678]]
    assert load("a;b;y\n0.5;1,234;0\n1.5;5,678;1\n").splits["train"].x.tolist() == [[0.5, 1234], [1.5, 5678]]


MANY = [(at, at % 7, f"note number {at}", at % 2) for at in range(40)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table() + "\n1,2,red\n" + table(rows=ROWS), "line 7 has 3 cells, and the other lines have 4"),
        (table() + '1,2,red,"yes\n' + table(rows=ROWS), "line 6 has a stray or unclosed quote"),
        (table(rows=[HEADER, ("1", "2", "red"), *ROWS]), "line 2 has 3 cells"),
        (table().replace(",3,", ",3o,"), "column 'mass'.*line 3 has '3o'"),
        ('a,y\n"1,234",0\n"5,678",1\n', "decimals or thousands.*line 2"),
        (table().replace(",3,", ",inf,"), "'mass' holds an infinite number"),
        (table().replace("label", "outcome"), "task.target_column: say which column.*'outcome'"),
        (table().replace("no", "yes"), "task.target_column: column 'label'.*holds only 'yes'"),
        (table().replace("mass", "size"), "two columns are called 'size'"),
        (table(rows=[("n", "a", "b", "y"), *MANY]), "task.ignore_columns: .*column 'n'.*row ids"),
        (table(rows=[("a", "b", "y"), *(row[1:] for row in MANY)]), "task.ignore_columns: .*column 'b'.*free text"),
        ("1 1:1\n0 1:2\n\n1 1:x\n0 1:3\n", "line 4 is not `label index:value"),
        ("1 1:1\n0 1:nan\n0 1:3\n", "line 2 .*not finite"),
        (table().encode("utf-16"), "not UTF-8"),
        (gzip.compress(table().encode())[:-9], "damaged or incomplete"),
        (saved(np.savez, x=np.array([{}, {}]), y=np.arange(2)), "never pickles"),
        (saved(np.savez, x=np.ones((3, 2)), y=np.arange(2)), "one entry for each row"),
        ("", "no table"),
        ("a,b,y\n", "no rows"),
    ],
    ids=lambda value: None if isinstance(value, str) and "\n" not in value else "file",
)
def test_bad_files_name_the_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_the_named_keys_settle_it(load):
    data = load(table(rows=[("n", "a", "b", "y"), *MANY]), ignore_columns=["N", "b"], categorical_columns="a")
    assert data.splits["train"].x.shape == (40, 7)


def test_validation_rows_teach_the_encoding_nothing(load, tmp_path):
    (tmp_path / "held").write_text("LABEL;colour;mass;size\nno;green;7;\nyes;Red;9;100\n")
    data = load(table(), validation=str(tmp_path / "held"))
    assert data.splits["train"].x.tolist() == EXPECTED
    assert data.splits["val"].x.tolist() == [[1, 7, 0, 0, 0], [100, 9, 0, 1, 0]]
    standardized = load(table(), validation=str(tmp_path / "held"), standardize=True)
    assert standardized.splits["val"].x[1, 0] == pytest.approx(99 / np.std([1.5, 1, -2.5, 4]))


@pytest.mark.parametrize(
    ("held", "expected"), [("1 1:2\n0 1:3", [[2, 0, 0], [3, 0, 0]]), ("1 2:2 9:1\n0 3:1", [[0, 2, 0], [0, 0, 1]])]
)
def test_a_validation_file_may_be_narrower_or_wider(load, tmp_path, held, expected):
    (tmp_path / "held").write_text(held)
    assert dense(load("1 1:1 3:1\n0 2:1\n", validation=str(tmp_path / "held")).splits["val"].x).tolist() == expected


@pytest.mark.slow
def test_thousands_of_columns_with_a_validation_file_in_another_order(load, tmp_path):
    names, x = [*(f"Gene {at}" for at in range(3000)), "y"], np.random.default_rng(0).random((2, 3000))
    rows = [names, *([*row, label] for label, row in enumerate(x.tolist()))]
    (tmp_path / "held").write_text(table(rows=[row[::-1] for row in rows]).replace("Gene ", "gene_"))
    data = load(table(rows=rows), validation=str(tmp_path / "held"))
    assert data.splits["val"].x.tolist() == data.splits["train"].x.tolist() == x.tolist()


def test_rows_with_no_target_are_left_out_and_said_to_be(direct, tmp_path):
    (tmp_path / "data.csv").write_text(table(rows=[HEADER, *ROWS * 3, ("1", "2", "red", "")]))
    sweep_id = direct.submit(task={"model": "logistic", "data": str(tmp_path / "data.csv")}, optimizers=["sgd"])
    (setting,) = views.provenance(direct.context, sweep_id).plan.settings
    assert (setting.problem.extent.rows, setting.problem.extent.validation_rows) == (10, 2)
    assert "data.csv: rows with no target are left out (1)" in setting.notes


def test_a_table_of_images(load):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 8, 3), np.uint8)
    images = [
        {"bytes": saved(lambda buffer, each=each: Image.fromarray(each).save(buffer, "png")), "path": "x"}
        for each in pixels
    ]
    for content in (
        saved(pq.write_table, pa.table({"photo": images, "label": [0, 1, 0, 1]})),
        saved(np.savez, x=pixels.transpose(0, 3, 1, 2), y=[0, 1, 0, 1]),
    ):
        assert np.array_equal(load(content, "cnn").splits["train"].x, pixels)


@pytest.mark.parametrize("model", ["cnn", "logistic"])
def test_16_bit_images_are_scaled_and_may_stand_among_others(load, model):
    deep = np.random.default_rng(0).integers(0, 2**16, (3, 8, 8), np.uint16)
    shallow = (deep[0] >> 8).astype(np.uint8)
    images = [saved(lambda buffer, each=each: Image.fromarray(each).save(buffer, "png")) for each in (shallow, *deep)]
    x = load(saved(pq.write_table, pa.table({"scan": images, "label": [0, 1, 0, 1]})), model).splits["train"].x
    assert x.reshape(4, 8, 8) == pytest.approx(np.array([shallow / 255, *deep / 65535]), abs=1e-6)


def test_dates_count_days_from_the_earliest_in_training(load, tmp_path):
    (tmp_path / "held").write_text("day,y\n29/02/2024,0\n13/04/2024,1\n")
    text = table(rows=[("day", "y"), *((f"2024-03-{day:02}", day % 2) for day in range(2, 32))])
    data = load(text, validation=str(tmp_path / "held"))
    assert (data.splits["train"].x.ravel().tolist(), data.splits["val"].x.tolist()) == ([*range(30)], [[-2], [42]])


def test_categories_that_differ_by_case_are_asked_about_and_then_kept_apart(load, tmp_path):
    text = table(rows=[("parent", "label"), *[("AA", "Bb"), ("Aa", "bb"), ("aa", "BB")] * 2])
    with pytest.raises(InputError, match="'AA', 'Aa' and 'aa', which may be one category or several"):
        load(text)
    with pytest.raises(InputError, match=r"task.target_column: .*'Bb', 'bb' and 'BB'.*categorical_columns"):
        load(text, categorical_columns=["parent"])
    (tmp_path / "held").write_text("parent,label\naa,bb\naA,bb\n")
    train, held = load(text, categorical_columns=["parent", "label"], validation=str(tmp_path / "held")).splits.values()
    assert (dense(train.x)[:3].tolist(), train.y[:3].tolist()) == (np.eye(3).tolist(), [0, 1, 2])
    assert (dense(held.x).tolist(), held.y.tolist()) == ([[0, 0, 1], [0, 0, 0]], [1, 1])


def test_every_unusable_column_is_named_at_once_with_a_line_that_works(load):
    text = table(";", rows=[("n", "a", "Guest, full", "remark", "y"), *((n, a, f"a {b}", b, y) for n, a, b, y in MANY)])
    with pytest.raises(InputError, match=r"'Guest, full' looks like free text.*'remark' looks like free text") as error:
        load(text, ignore_columns=["n"])
    line = parse_yaml(str(error.value).split("`")[1].encode())
    assert load(text, **line).splits["train"].x.shape == (40, 1)


def test_a_file_that_unpacks_past_the_limit_is_refused(make_direct, tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"1,2\n" * 500_000))
    with pytest.raises(InputError, match="unpacked, it is larger than 1 MB"):
        make_direct(max_upload_mb=1).upload(tmp_path / "bomb.gz")


REAL_FILES = {
    **{f"libsvm/{name}": {} for name in ("heart", "australian", "splice", "breast-cancer", "a1a", "a9a", "a9a.t")},
    "csv/winequality-red.csv": {"model": "linear", "target_column": "quality"},
    "csv/penguins.csv": {"target_column": "species"},
    "csv/adult-test.csv": {"target_column": 15},
}


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize("file", REAL_FILES)
def test_real_files_sweep_to_near_scikit_learns_optimum(direct, load, file):
    task = {"model": "logistic", "data": str(DATA / file), **REAL_FILES[file]}
    results = direct.results(
        task=task, optimizers=["kate", "adam"], metric="train_loss", seeds=2, steps=20_000, batch_size=32
    )
    x, y = load(DATA / file, **REAL_FILES[file], validation=0.2, standardize=True).splits["train"]
    if task["model"] == "linear":
        optimum = np.mean((LinearRegression().fit(x, y).predict(x) - y) ** 2)
    else:
        optimum = log_loss(y, LogisticRegression(C=1e6, max_iter=2000).fit(x, y).predict_proba(x))
    assert optimum - 0.002 < min(method.best for method in results.methods) < optimum + 0.03


@pytest.mark.slow
@needs_data
def test_wide_sparse_data_stays_sparse(direct, load):
    assert sparse.issparse(load(DATA / "libsvm/news20.bz2").splits["train"].x)
    tracemalloc.start()
    task = {"model": "logistic", "data": str(DATA / "libsvm/news20.bz2")}
    results = direct.results(
        task=task, optimizers=["kate"], lr={"min": 1e-3, "max": 10}, seeds=1, steps=1000, metric="val_accuracy"
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results.methods[0].best > 0.6
    assert peak < 2**30
