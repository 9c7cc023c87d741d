"""Data that a spec can name without uploading it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...sweeps.datasets import Column, Dataset

_LIBSVM = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary"
_CHAR_RNN = "https://raw.githubusercontent.com/karpathy/char-rnn/master"
_HUB = "https://huggingface.co/datasets"


class RemoteFile(NamedTuple):
    path: str
    """Within `STEPSWEEP_DATA_DIR`."""
    url: str
    rows: int
    """Checked after a download, since a text file that was cut short still reads well."""


@dataclass(frozen=True)
class Known:
    summary: str
    train: RemoteFile | None = None
    validation: RemoteFile | None = None


def _libsvm(name: str, rows: int) -> RemoteFile:
    return RemoteFile(f"libsvm/{name}", f"{_LIBSVM}/{name}", rows)


def _hub(name: str, folder: str, split: str, rows: int) -> RemoteFile:
    owner_and_name, _, subset = folder.rpartition("/")
    url = f"{_HUB}/{owner_and_name}/resolve/main/{subset}/{split}-00000-of-00001.parquet"
    return RemoteFile(f"{name}/{split}.parquet", url, rows)


KNOWN = {
    "breast_cancer": Known("569 tumours, 30 unscaled features, 2 classes (from scikit-learn)"),
    "diabetes": Known("442 patients, 10 features, regression (from scikit-learn)"),
    "digits": Known("1,797 images of 8×8 pixels, 10 classes (from scikit-learn)"),
    "synthetic": Known("1,000 generated rows, 20 features, 2 separable classes"),
    "rare_features": Known("2,000 generated rows; regression whose important features are nearly always zero"),
    "heart": Known("270 patients, 13 unscaled features, 2 classes", _libsvm("heart", 270)),
    "australian": Known("690 credit applications, 14 unscaled features, 2 classes", _libsvm("australian", 690)),
    "splice": Known("1,000 DNA sequences, 60 features, 2 classes", _libsvm("splice", 1000)),
    "a9a": Known("32,561 census rows, 123 sparse features, 2 classes", _libsvm("a9a", 32561), _libsvm("a9a.t", 16281)),
    "mnist": Known(
        "60,000 images of 28×28 pixels, 10 classes",
        _hub("mnist", "ylecun/mnist/mnist", "train", 60000),
        _hub("mnist", "ylecun/mnist/mnist", "test", 10000),
    ),
    "cifar10": Known(
        "50,000 colour images of 32×32 pixels, 10 classes",
        _hub("cifar10", "uoft-cs/cifar10/plain_text", "train", 50000),
        _hub("cifar10", "uoft-cs/cifar10/plain_text", "test", 10000),
    ),
    "emotion": Known(
        "16,000 short texts, 6 emotions (for research and education only)",
        _hub("emotion", "dair-ai/emotion/split", "train", 16000),
        _hub("emotion", "dair-ai/emotion/split", "validation", 2000),
    ),
    "shakespeare": Known(
        "1.1 million characters of Shakespeare, for gpt",
        RemoteFile("text/shakespeare.txt", f"{_CHAR_RNN}/data/tinyshakespeare/input.txt", 18),
    ),
}


def bundled(name: str) -> tuple[np.ndarray, np.ndarray]:
    from sklearn import datasets  # Slow to import.

    data = getattr(datasets, f"load_{name}")()
    return data.get("images", data.data), data.target


def _generated(name: str, rows: int, width: int, target: Column) -> Dataset:
    columns = [Column(name="x", kind="array", shape=[width]), target]
    return Dataset(hash=name, name=name, format="generated", rows=rows, columns=columns)


GENERATED = {
    "synthetic": _generated(
        "synthetic", 1000, 20, Column(name="y", kind="number", distinct=2, whole=True, values=["-1", "1"])
    ),
    "rare_features": _generated("rare_features", 2000, 50, Column(name="y", kind="number")),
}


def generate(name: str, seed: int, label_scales: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    rng, rows, width = np.random.default_rng(seed), GENERATED[name].rows, GENERATED[name].columns[0].shape[0]
    if name == "synthetic":
        x = rng.normal(0, width**-0.5, (rows, width))
        return x, np.where((x * label_scales) @ rng.normal(0, 10, width) > 0, 1.0, -1.0)
    # The first ten features decide the target and appear in 1 row of 200; the rest are always there and matter little.
    rare = np.arange(width) < 10
    x = rng.normal(size=(rows, width)) * (rng.random((rows, width)) < np.where(rare, 0.005, 1))
    return x, x @ (rng.normal(size=width) * np.where(rare, 10, 0.1)) + rng.normal(0, 0.1, rows)
