import io
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from stepsweep.sweeps.models import gpt
from stepsweep.sweeps.models.gpt import GptKeys, Windows
from stepsweep.sweeps.problem import ResolvedTask
from stepsweep.workers.data import corpus
from stepsweep.workers.engines.rows.windows import SentRows, WindowRows

CPU = torch.device("cpu")


def loaded(texts, are_whole=False, validation=None, **fields):
    tables = {"own": texts} | ({"other": validation} if validation else {})

    def fetch(name):
        pq.write_table(pa.table({"text": tables[name]}), file := io.BytesIO(), row_group_size=2)
        return file.getvalue()

    how = {name: ["text", are_whole] for name in tables}
    task = ResolvedTask(model="gpt", data="own", validation_data=validation and "other", texts=how, **fields)
    return corpus.load_corpus(task, fetch)


@settings(max_examples=15)
@given(st.lists(st.text(min_size=1), min_size=1), st.booleans())
def test_tokens_spell_the_text(texts, are_whole):
    text = "".join(each + "\n" * are_whole for each in texts)
    by_characters, alphabet = loaded(texts, are_whole), sorted(set(text))
    assert "".join(alphabet[each] for each in by_characters.splits["train"]) == text
    assert by_characters.vocabulary == len(alphabet)
    assert loaded(texts, are_whole, tokenizer="bytes").splits["train"].tobytes().decode() == text


def test_held_out_text_is_the_end_or_a_text_of_its_own():
    splits = loaded(["abcde", None, "fghij"], tokenizer="bytes", validation_share=0.2, test_share=0.3).splits
    assert {name: each.tobytes() for name, each in splits.items()} == {"train": b"abcde", "val": b"ij", "test": b"fgh"}
    apart = loaded(["bcd"], validation=["ab"])
    assert {name: each.tolist() for name, each in apart.splits.items()} == {"train": [1, 2, 3], "val": [0, 1]}


def test_a_large_corpus_is_tokenised_once_and_mapped(monkeypatch, tmp_path):
    texts = ["".join(map(chr, range(start, start + 100))) for start in range(300, 900, 100)]
    expected = loaded(texts).splits["train"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(corpus, "MAPPED_FROM_BYTES", 0)
    (unused := corpus.token_folder() / "unused").mkdir(parents=True)
    os.utime(unused, (0, 0))
    loaded(texts)
    (folder,) = [each for each in corpus.token_folder().iterdir() if each.is_dir()]
    (folder / "index").unlink()
    (folder / "tokens").write_bytes(b"what a killed worker left")
    loaded(texts)
    monkeypatch.setattr(corpus, "_write", None)
    tokens = loaded(texts).splits["train"]
    assert isinstance(tokens, np.memmap) and tokens.tolist() == expected.tolist() == list(range(600))
    assert WindowRows(tokens, Windows(10, 1), 4, CPU).columns.data_ptr() == tokens.ctypes.data


@pytest.mark.slow
def test_a_pretrained_tokenizer_marks_the_end_of_each_text():
    transformers = pytest.importorskip("transformers")
    name, texts = "sentence-transformers/all-MiniLM-L6-v2", ["to be", "or not [SEP]"]
    found, own = loaded(texts, are_whole=True, tokenizer=name), transformers.AutoTokenizer.from_pretrained(name)
    tokens = own.convert_ids_to_tokens(found.splits["train"].tolist())
    assert (tokens, found.vocabulary) == (["to", "be", "[SEP]", "or", "not", "[", "sep", "]", "[SEP]"], len(own))


@given(st.integers(1, 4096), st.integers(1, 10**10), st.sampled_from(["train", "val"]))
def test_rows_stay_inside_the_text_and_reach_its_end(context, more, split):
    count, stride = Windows.of(split, tokens := context + more, GptKeys(context=context))
    assert (count - 1) * stride + context < tokens <= count * (stride + 1) + context + stride
    if split == "val":
        assert stride >= context and count * context <= gpt.MOST_SCORED_TOKENS
    else:
        assert stride == context or count <= gpt.MOST_TRAINING_ROWS


def test_each_rows_target_is_its_next_tokens_wherever_they_are_gathered():
    rows = WindowRows(np.arange(100, dtype=np.int16), Windows(30, 3), 4, CPU)
    for each in (rows, SentRows(rows, CPU)):
        (((inputs, target), _),) = each.parts(np.array([2, 29]), 2)
        assert inputs.tolist() == [[6, 7, 8, 9], [87, 88, 89, 90]] and torch.equal(target, inputs + 1)
    one, other = (next(each.feed(5, 4, 3, steps_done=9)) for each in (rows, SentRows(rows, CPU)))
    assert [part.batch[0].tolist() for part in one] == [part.batch[0].tolist() for part in other]
