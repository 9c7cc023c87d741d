import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stepsweep.sweeps.errors import InputError
from stepsweep.workers.data.description import describe_column
from stepsweep.workers.data.reading.files import convert
from stepsweep.workers.data.table import fact


@pytest.fixture
def column(read):
    """Of a CSV file: its values, its doubt and the file's notes."""

    def column(*cells):
        table = read("a\ty\n" + "".join(f"{cell}\t{at % 2}\n" for at, cell in enumerate(cells)))
        return table.arrow()["a"].to_pylist(), fact(table.fields[0], "doubt"), "; ".join(table.notes)

    return column


def workbook(**sheets):
    def write(file):
        with pd.ExcelWriter(file, engine="openpyxl") as book:
            for name, rows in sheets.items():
                pd.DataFrame(rows).to_excel(book, sheet_name=name, header=False, index=False)

    return write


@pytest.mark.parametrize(
    ("text", "rows", "names"),
    [
        ("label,colour,,,\n" + "yes,red,,,\nno,blue,,,\n" * 4 + "yes,red,late,,\n", 9, ["label", "colour", "unnamed3"]),
        ("v1,v2,,,\n" + "ham,see you,,,\nspam,win,,,\n" * 60 + "spam,a,b,c,d\n" * 3, 123, None),
        ("label,text,,,\n" + "".join(f"c{at},t{at},u{at},v{at},w{at}\n" for at in range(5)), 5, None),
        (",,red,,\n" + "1,2,red,3,4\n" * 5, 6, [f"column{at}" for at in range(1, 6)]),
        ("a,b,c,d,y\n,,,,no\n" + "1,2,3,4,yes\n" * 5, 6, [*"abcdy"]),
        (",0,1,2\n0,0.5,0.25,1\n1,0.75,0.5,0\n", 2, ["unnamed1", "0", "1", "2"]),
        (",name,state\n0,run-a,finished\n1,run-b,finished\n", 2, ["unnamed1", "name", "state"]),
        ("firm,sales,y\nShell,5,0\nBP,7,1\nTotal,4,0\n", 3, ["firm", "sales", "y"]),
    ],
    ids=["mostly empty", "rare extra cells", "unnamed", "no header", "empty first row", "array", "index", "a firm"],
)
def test_no_row_is_taken_for_a_title_or_a_total(read, text, rows, names):
    table = read(text)
    assert (table.rows, +table.left_out) == (rows, {})
    assert names in (None, table.arrow().column_names)


def test_what_is_left_out_is_counted_with_its_reason(read):
    table = read("Sales,,,\nExported,today,,\n\nfirm,a,b,y\nShell,5,1,0\n,,,\nBP,7,1,1\nTotal,12,2,1\n\n")
    assert table.rows == 2
    assert table.notes == [
        "2 lines are left out as a title ('Sales')",
        "3 lines are left out as empty",
        "1 line is left out as a total",
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ("AA", "Aa", "aa"),
        ("Aaa", "AAA"),
        ("AaBbCc", "AABBCC", "aabbcc"),
        ("mb", "Mb"),
        ("m²", "m2"),
        ("TP53", "Tp53"),
        ("Male", "MALE", "M", "m"),
        ("5'10", "5'11", "510", "511", "512"),
        ("1 2", "12", "13"),
        ("$5", "€5"),
        ("(1.5)", "2.5-", "3.5"),
        ("007", "7"),
        ("12345678901234567890", "12345678901234567891"),
        ("01/02/2024", "03/04/2024"),
        ("13/02/2024", "02/13/2024"),
        ("2024-02-28", "2024-02-30"),
        ("2024-02-27", "2024-02-28", "soon"),
    ],
    ids=" ".join,
)
def test_cells_that_could_mean_two_things_stay_as_written_and_are_doubted(column, cells):
    values, doubt, _ = column(*cells)
    assert values == list(cells)
    assert doubt


@pytest.mark.parametrize(
    ("cells", "expected", "note"),
    [
        (("5'10", "6'1"), ["5'10", "6'1"], ""),
        (("Na", "K", "Nan"), ["Na", "K", "Nan"], ""),
        (("1.2.3", "1.10.12"), ["1.2.3", "1.10.12"], ""),
        (("EU", "NA"), ["EU", None], "'NA' is taken as missing"),
        (("Male", "MALE.", "no", "No"), ["Male", "Male", "no", "no"], "'MALE.' as 'Male' and 'No' as 'no'"),
        (("caf\u00e9 1", "cafe\u0301\u00a01"), ["caf\u00e9 1"] * 2, "other spellings are merged"),
        (("1'200", "-$5", "12 345.5"), [1200, -5, 12345.5], '"1\'200" is read as 1200'),
        (("39.1 mm", "4mm", "NaN"), [39.1, 4, None], "'39.1 mm' is read as 39.1"),
        (("007", "012"), [7, 12], ""),
        (("1970-01-02", "1970-01-03T12:00:00Z", ""), [1, 2.5, None], "dates are read as a number of days"),
        (("1970-01-02 06:00+06:00", "1970/1/3"), [1, 2], "dates"),
        (("02.01.1970", "13.01.1970"), [1, 12], "dates"),
        (("1/2/1970 6:00 PM", "1/13/1970"), [1.75, 12], "dates"),
        (("2 Jan 1970", "January 3, 1970"), [1, 2], "dates"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, tuple) else "",
)
def test_plain_cells_are_read_and_any_change_is_told(column, cells, expected, note):
    values, doubt, notes = column(*cells)
    assert (values, doubt) == (expected, None)
    assert note in notes if note else not notes


def test_past_runs_are_read_as_written(read):
    text = "method;loss;day\nAdam;nan;2024-01-01\nadam;;2024-01-02\nAdam;-Infinity;2024-01-03\nadam;0,5;\n"
    method, loss, day = read(text, as_written=True).arrow().to_pydict().values()
    assert (method[:2], str(loss), day[0]) == (["Adam", "adam"], "[nan, None, -inf, 0.5]", "2024-01-01")


def test_aligned_columns(read):
    table = read("b  1.5 x\nb  2.5 y\naa 3.5 x\naa 4.5 y\naa 4.0 x\n")
    assert (table.format, table.arrow().shape) == ("aligned", (5, 3))
    cars = read('18.0   8   307.0\t"chevrolet malibu"\n 9.5  12   ?    \t"buick"\n').arrow()
    assert [list(row.values()) for row in cars.to_pylist()] == [
        [18, 8, 307, "chevrolet malibu"],
        [9.5, 12, None, "buick"],
    ]


def test_json_with_nesting_arrays_and_numbers_in_quotes(read):
    records = [{"at": {"x": 1, "z": "2.5"}, "v": [1, 2], "y": True}, {"at": None, "v": [3, 4], "y": False}]
    expected = {"at.x": [1, None], "at.z": [2.5, None], "v": [[1, 2], [3, 4]], "y": [1, 0]}
    assert read(json.dumps(records, indent=2)).arrow().to_pydict() == expected
    wrapped = read(json.dumps({"version": 1, "rows": records}))
    assert (wrapped.arrow().to_pydict(), wrapped.notes) == (
        expected,
        ["the records under 'rows' are read, and nothing else"],
    )


def test_arff_with_sparse_rows_dates_and_numbered_categories(read):
    header = (
        "@relation t\n@attribute 'a date' DATE \"yyyy-MM-dd\"\n@attribute 'é x' real\n@attribute class {1,2}\n@data\n"
    )
    table = read(header + "1970-01-02,0.5,2\n{0 1970-01-04}\n")
    assert table.arrow().to_pydict() == {"a date": [1, 3], "é x": [0.5, 0], "class": ["2", "1"]}


def test_a_workbook_with_notes_a_title_and_an_error_cell(read):
    rows = [
        [None] * 3,
        ["Trial", None, None],
        ["a", "b", "y"],
        [1.234, "0,5", 0],
        ["#DIV/0!", "1,5", 1],
        [2.345, "2", 0],
    ]
    table = read(workbook(Notes=[["Made up"]], Data=rows))
    assert table.arrow()["b"].to_pylist() == [0.5, 1.5, 2]
    assert "line 5 has '#DIV/0!'" in fact(table.fields[0], "doubt")
    assert "1 line is left out as another sheet ('Notes'); 'Data' is read" in table.notes


def test_a_sheets_numbers_are_exact_and_its_texts_follow_the_notation(read):
    assert read(workbook(a=[["a", "b"], ["1.131", "0,5"], ["2.497", "1"]])).arrow()["a"].to_pylist() == [1131, 2497]
    mixed = read(workbook(a=[["a", "b", "c"], [1.131, "0,5", "1.131"], [2.497, "1", "2.497"]]))
    assert mixed.arrow()["a"].to_pylist() == [1.131, 2.497]
    assert "decimals or thousands" in fact(mixed.fields[2], "doubt")


def test_a_named_index_is_no_feature(read):
    table = read(pd.DataFrame({"patient": [7, 3, 4], "a": [1, 2, 3], "y": [0, 1, 0]}).set_index("patient").to_parquet)
    assert table.arrow().column_names == ["a", "y"]
    assert "'patient' is the frame's index, and is left out" in table.notes[0]


def test_parquet_with_tensors_flags_structs_and_times(read):
    tensors = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    columns = {
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "flags": [[True, False], [False, True]],
        "place": [{"x": 1}, None],
        "when": pa.array([43_200, None], pa.timestamp("s", "Asia/Tokyo")),
        "wait": pa.array([1500, 0], pa.duration("ms")),
        "ragged": [[1], [1, 2]],
    }
    arrow = read(lambda file: pq.write_table(pa.table(columns), file)).arrow()
    assert list(arrow.to_pylist()[0].values()) == [[0, 1, 2, 3, 4, 5], [1, 0], 1, 0.5, 1.5, None]
    assert describe_column(arrow.field("tensor"), arrow["tensor"]).shape == [2, 3]
    assert "not all numbers of one shape" in fact(arrow.field("ragged"), "doubt")


def test_a_wide_table_has_a_small_description_and_few_notes(as_file, tmp_path):
    names = [f"c{at}" for at in range(300)]
    text = "\n".join([",".join(names), *(",".join(f"{row + at} kg" for at in range(300)) for row in range(0, 60, 2))])
    dataset = convert(as_file(text), tmp_path / "table", "wide", "0" * 64, 1 << 30)
    assert [len(dataset.columns[at].values) for at in (0, 150, -1)] == [30, 0, 30]
    assert len(dataset.notes) == 21


@pytest.mark.parametrize(
    "text",
    [
        'He said, "wait\nfor me; the tide is in\nand she, who had not slept, went on\n' * 3000,
        "The rain came down,\nthe river rose,\nand all the town\n" * 50,
        "So it was, and is\nso it goes, they say\nand that is all\n" * 50,
        "func main() {\n\tx := 1\n\treturn x\n\tdone()\n}\n" * 50,
        "# a comment \r\n" * 60 + "import this\r\nprint(1, 2)\r\nexit()\r\n",
        "one long line, é " * 9000,
    ],
    ids=["prose", "verse", "commas", "tabs", "comments", "one line"],
)
def test_running_text_is_kept_whole(as_file, read, tmp_path, text):
    dataset = convert(as_file("\ufeff" + text), tmp_path / "table", "book", "0" * 64, 1 << 30)
    (column,), text = dataset.columns, text.replace("\r\n", "\n")
    assert (dataset.format, column.kind, column.characters, column.bytes) == (
        "text",
        "text",
        len(text),
        len(text.encode()),
    )
    assert "".join(pq.read_table(tmp_path / "table")["text"].to_pylist()) == text
    with pytest.raises(InputError, match="no table"):
        read(text, as_written=True)


def archive(file):
    with zipfile.ZipFile(file, "w") as packed:
        packed.writestr("a.csv", "a,y\n1,0\n")


def tar(file):
    with tarfile.open(fileobj=file, mode="w:gz") as packed:
        packed.addfile(tarfile.TarInfo("a.csv"), io.BytesIO())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,3 2:0.5 4:1\n2,5 1:1\n0,1 3:2\n", "multilabel LIBSVM"),
        ("1 2:0.5\n" * 9000 + "1,3 1:1\n", "line 9001 has several labels"),
        ('{"a": 1, "y": 0}\n{"a": 2, "y": 1\n', "line 3 is not JSON"),
        ('// made up\n[{"a": 1, "y": 0}]', "line 1 is not JSON"),
        ('{"a": {"0": 1, "1": 2}, "y": {"0": 0, "1": 1}}', "one JSON object.*orient"),
        ("[1, 0]\n[2, 1]\n", r"record 1 is \[1, 0\], not an object"),
        ('[{"a": 1, "a": 2}]', "two values for 'a'"),
        ("[" * 100_000, "nested too deeply"),
        ("@relation t\n@attribute a real\n@attribute y {p,q}\n@data\n1,p\n2,r\n", r"line 6 .*\(bad nominal value\)"),
        ("@relation t\n@attribute a real\n@attribute y {p,q}\n@data\n1,p,3\n", "line 5 is not ARFF"),
        ("a   b   y\n1   2   0\n3   1\n4   5   1\n", "line 3 has 2 cells"),
        ('a,b,y\n1,"x,0\n2,z,1\n3,"w",0\n4,z,1\n', "line 2 has a stray or unclosed quote"),
        (workbook(train=[["a", "y"]] * 9, test=[["a", "y"]] * 2), "sheets 'train' and 'test' each hold a table"),
        ("\x00\x01 binary\n", "no table"),
        ("<!DOCTYPE html>\n<p>a, b</p>\n<p>c, d</p>\n", "HTML"),
        ("@relation t\n@attribute a real\n@attribute y {}\n@data\n1,p\n", "its header is not ARFF"),
        (archive, "a zip archive"),
        (tar, "a tar archive"),
        (pickle.dumps([1]), "a pickle"),
        (lambda file: np.save(file, np.eye(2)), "np.savez"),
        (pd.DataFrame({"a": [1]}).to_feather, "Feather"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "file",
)
def test_what_cannot_be_read_is_refused_by_name(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
