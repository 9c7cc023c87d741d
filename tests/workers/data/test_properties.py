import gzip
import io
import json
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepsweep.sweeps.errors import InputError
from stepsweep.workers.data.reading.files import convert

# Excel and pandas' JSON keep 15 digits.
NUMBERS = st.one_of(st.integers(-(10**9), 10**9).map(lambda whole: whole / 1000), st.integers(0, 9).map(float))
WORDS = st.sampled_from(["red", "light blue", "a,b", "x;z|w", 'the "best"', "Łódź", "#7", "5'10", "两", "it's"])
DATES = st.dates(date(1950, 1, 1), date(2100, 1, 1))


@st.composite
def frames(draw):
    rows = draw(st.integers(2, 8))
    kinds = draw(st.lists(st.sampled_from([NUMBERS, WORDS, DATES]), min_size=1, max_size=4))
    columns = {
        f"c{at}": [*draw(st.lists(st.none() | kind, min_size=rows - 1, max_size=rows - 1)), draw(kind)]
        for at, kind in enumerate(kinds)
    }
    return columns | {"label": [row % 2 for row in range(rows)]}


def as_arff(frame, file):
    """pandas writes none, so it writes the rows."""
    kinds = {"f": "real", "i": "integer", "M": "date"}
    header = [f"@attribute {name} {kinds.get(frame[name].dtype.kind, 'string')}" for name in frame]
    quoted = frame.map(lambda cell: json.dumps(cell, ensure_ascii=False) if isinstance(cell, str) else cell)
    rows = quoted.to_csv(header=False, index=False, na_rep="?", quoting=3, sep="\t").replace("\t", ",")
    file.write("\n".join(["@relation t", *header, "@data", rows]).encode())


def as_records(lines):
    return lambda frame, file: frame.to_json(file, orient="records", lines=lines, date_format="iso", double_precision=3)


WRITERS = {
    "csv": lambda frame, file: frame.to_csv(file, index=False),
    "tsv": lambda frame, file: frame.to_csv(file, index=False, sep="\t", compression="gzip"),
    "german": lambda frame, file: frame.to_csv(file, index=False, sep=";", decimal=",", float_format="%.4f"),
    "spaces": lambda frame, file: frame.to_csv(file, index=False, sep=" "),
    "aligned": lambda frame, file: file.write(
        frame.to_string(index=False, na_rep="NaN", float_format="{:.3f}".format).encode()
    ),
    "xlsx": lambda frame, file: frame.to_excel(file, index=False, engine="openpyxl"),
    "json": as_records(lines=False),
    "jsonl": as_records(lines=True),
    "arff": as_arff,
    "parquet": lambda frame, file: frame.set_axis(list(range(len(frame), 0, -1))).to_parquet(file),
}


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=10)
@given(columns=frames())
def test_a_table_that_pandas_wrote_comes_back_equal(read, form, columns):
    if form == "aligned":  # Which has no quotes to keep a cell whole.
        columns = {
            name: [cell.replace(" ", "_") if isinstance(cell, str) else cell for cell in cells]
            for name, cells in columns.items()
        }
    frame = pd.DataFrame(
        {name: pd.to_datetime(cells) if isinstance(cells[-1], date) else cells for name, cells in columns.items()}
    )
    expected = {
        name: [(cell - date(1970, 1, 1)).days if isinstance(cell, date) else cell for cell in cells]
        for name, cells in columns.items()
    }
    assert read(lambda file: WRITERS[form](frame, file)).arrow().to_pydict() == expected


def test_a_printed_frame_may_have_an_index_and_spaces_in_its_cells(read):
    frame = pd.DataFrame({"size": [1.5, np.nan, 3], "colour": ["light blue", "dark red", "green"], "y": [0, 1, 0]})
    assert read(frame.to_string()).arrow().to_pydict() == {
        "unnamed1": [0, 1, 2],
        "size": [1.5, None, 3],
        "colour": ["light blue", "dark red", "green"],
        "y": [0, 1, 0],
    }


CELLS = st.sampled_from(["", "", "1", "2.5", "red", "blue", "label", "Total", "NA", "a note", "#"])
ODD_LINES = st.sampled_from(["", "  ", "Results", "# a comment", "% a remark", "Exported,today", "7"])


@st.composite
def lines_of(draw, form):
    width = draw(st.integers(2, 5))
    rows = draw(st.lists(st.lists(CELLS, min_size=width, max_size=width), min_size=2, max_size=8))
    lines = {
        "json": [json.dumps(dict(zip("abcde", row, strict=False))) for row in rows],
        "libsvm": [f"{at % 2} 1:{at}" for at in range(len(rows))],
        "arff": ["@relation t", "@attribute a real", "@attribute y real", "@data", *["1,0"] * len(rows)],
    }.get(form) or [form.join(row) for row in rows]
    for position in draw(st.lists(st.sampled_from([0, 0, 1, len(lines)]), max_size=3)):
        lines.insert(position, draw(ODD_LINES))
    return lines


@pytest.mark.parametrize("form", [",", "\t", " ", "   ", "json", "libsvm", "arff"])
@settings(max_examples=30)
@given(data=st.data(), end=st.sampled_from(["\n", "\r\n"]))
def test_every_line_is_used_or_counted_or_the_file_is_refused(read, form, data, end):
    lines = data.draw(lines_of(form))
    with suppress(InputError):
        table = read("".join(line + end for line in lines))
        if table.format == "text":
            assert table.arrow()["text"].to_pylist() == ["".join(f"{line}\n" for line in lines)]
            return
        has_header = table.format in ("csv", "aligned") and not any("no header" in note for note in table.notes)
        header = has_header + sum(line.startswith("@") for line in lines)
        assert header + table.rows + table.left_out.total() == len(lines)
        assert sum(int(note.split()[0]) for note in table.notes if "left out as" in note) == table.left_out.total()


@pytest.mark.parametrize("form", WRITERS)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(as_file, tmp_path, form):
    frame = pd.DataFrame({"a": [1.5, 2, 3], "day": pd.date_range("2024-01-01", periods=3), "y": ["p", "q", "p"]})
    WRITERS[form](frame, whole := io.BytesIO())
    content, rng, refusals = (
        gzip.decompress(whole.getvalue()) if form == "tsv" else whole.getvalue(),
        np.random.default_rng(0),
        0,
    )
    for _ in range(20):
        start = rng.integers(len(content))
        damaged = (
            content[:start] + rng.choice([b"", b'"', b"\n", b"\xff", b"{", b" "]) + content[start + rng.integers(9) :]
        )
        try:
            assert convert(as_file(damaged), tmp_path / "table", "data", "0" * 64, 1 << 20).rows <= 4
        except InputError:
            refusals += 1
    assert refusals
