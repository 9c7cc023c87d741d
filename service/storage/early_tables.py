"""Tables that 0.1.0 made. It kept no files, so they cannot be read anew, and its readers had faults."""

import re

from ...sweeps.datasets import Column, Dataset, category_key

ADVICE = "upload the file again, and it is read anew"
MAY_BE_MISREAD = (
    "stepsweep 0.1.0 read this file and did not keep it; that version could merge categories that differ only in "
    f"letter case, read 5'10 as 510, or take a frame's index as a feature. To be sure, {ADVICE}"
)


def may_be_misread(dataset: Dataset) -> bool:
    has_categories = any(column.kind == "category" for column in dataset.columns)
    return dataset.reader == 0 and (dataset.format in ("csv", "parquet") or has_categories)


def sign_of_misreading(dataset: Dataset) -> str | None:
    """What in its description shows one of those faults."""
    if not may_be_misread(dataset):
        return None
    if any("taken as a title" in note for note in dataset.notes):
        return "it left out lines as a title, which may have been rows"
    for column in dataset.columns:
        first = column.values[0] if column.values else ""
        if dataset.format == "csv" and any(re.match(r'\[?\{"|@(?i:relation)', text) for text in (column.name, first)):
            return "it took JSON or ARFF for CSV"
        if re.match(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}", first):
            return f"it took the dates in {column.name!r} for categories"
        if len(column.values) == 1 and category_key(first.lower()) != category_key(first.upper()):
            return f"it made one category of all that {column.name!r} holds, perhaps of codes such as AA and Aa"
    return None


def as_doubted(dataset: Dataset) -> Dataset:
    """With its warning among the notes that a sweep shows."""

    def doubted(column: Column) -> Column:
        doubt = f"looks like row ids, or holds dates, which 0.1.0 did not know ({ADVICE})"
        return column.model_copy(update={"doubt": doubt}) if column.kind == "text" and column.identifier else column

    changes = {"notes": [*dataset.notes, MAY_BE_MISREAD], "columns": list(map(doubted, dataset.columns))}
    return dataset.model_copy(update=changes)
