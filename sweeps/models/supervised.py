"""Models that predict one column of a data set from others."""

from abc import abstractmethod
from collections import Counter
from typing import Any, ClassVar

from ..catalog import Catalog
from ..datasets import Dataset
from ..errors import InputError, listing
from ..problem import Extent, ResolvedTask
from .definition import Description, Model, check_weights, rows_in_words
from .held_out import sources_of
from .keys import DataKeys
from .layout import Layout, choose_layout

# What resolving turns into other fields.
_LOOKED_UP = {"data", "validation", "test", "target_column", "ignore_columns", "categorical_columns", "objective"}


class Supervised(Model):
    objective: ClassVar[str | None] = None
    """`classification` or `regression`, if it can do only one."""

    @abstractmethod
    def size(self, keys: Any, layout: Layout, rows: int) -> dict[str, Any]:
        """`weights`, `row_cost` and any other fields of `Extent`. For large networks the magnitude is enough."""

    def describe(self, name: str, keys: Any, catalog: Catalog) -> Description:
        train, others, shares = sources = sources_of(name, keys, catalog)
        layout = choose_layout(keys, name, self.inputs, self.objective, train, others)
        task = ResolvedTask(
            model=name,
            **keys.model_dump(exclude=_LOOKED_UP),
            **sources.fields,
            target=layout.target.name,
            classes=layout.classes,
            features=[column.name for column in layout.features],
            categorical=list(layout.categorical),
        )
        if task.label_after_scaling and train.hash != "synthetic":
            raise InputError("task.label_after_scaling", "applies only to `data: synthetic`")
        extent = Extent(**_rows(keys, layout, train, others, shares), **self.size(keys, layout, train.rows))
        check_weights(extent)
        predicts = f"{len(task.classes)} classes ({listing(task.classes, 4)})" if task.classes else "a number"
        inputs, datasets = self._inputs_in_words(layout), [train, *others.values()]
        return Description(
            task,
            extent,
            self.metrics(task, extent),
            f"{name} on {train.name}: {rows_in_words(extent)}; {inputs}; target {task.target!r}, {predicts}",
            [note for dataset in datasets for note in _notes(dataset, layout)],
            [dataset.reference for dataset in datasets if dataset.format != "generated"],
        )

    def metrics(self, task: ResolvedTask, extent: Extent) -> dict[str, bool]:
        rows = {"train": extent.rows, "val": extent.validation_rows, "test": extent.test_rows}
        names = {"loss": False, "accuracy": True} if task.classes else {"loss": False}
        return {f"{split}_{name}": higher for split in rows if rows[split] for name, higher in names.items()}

    def _inputs_in_words(self, layout: Layout) -> str:
        if self.inputs != "numbers":
            return f"column {layout.features[0].name!r}"
        kinds = Counter("category" if each.name in layout.categorical else each.kind for each in layout.features)
        columns = listing(f"{count:,} {kind}" for kind, count in kinds.items())
        return f"{layout.width:,} inputs" + f" from {columns} columns" * (len(layout.features) > 1)


def held_out_rows(rows: int, share: float) -> int:
    return max(1, round(rows * share)) if share else 0


def _rows(
    keys: DataKeys, layout: Layout, train: Dataset, others: dict[str, Dataset], shares: dict[str, float]
) -> dict[str, Any]:
    labelled = train.rows - layout.target.missing
    taken = {part: held_out_rows(labelled, share) for part, share in shares.items()}
    if (left := labelled - sum(taken.values())) < 1:
        field = "task.test" if taken.get("test") else "task.validation"
        raise InputError(field, f"leaves none of the {labelled} rows for training")
    rows = taken | {part: each.rows - each.column(layout.target.name, "").missing for part, each in others.items()}
    return {
        "rows": min(left, keys.train_rows or left),
        "validation_rows": min(rows["validation"], keys.validation_rows or rows["validation"]),
        "test_rows": rows["test"],
    }


def _notes(dataset: Dataset, layout: Layout) -> list[str]:
    notes = list(dataset.notes)
    if unlabelled := dataset.column(layout.target.name, "").missing:
        notes.append(f"rows with no target are left out ({unlabelled:,})")
    used = {column.name for column in layout.features}
    if gaps := [column for column in dataset.columns if column.missing and column.name in used]:
        total = sum(column.missing for column in gaps)
        notes.append(f"{total:,} missing cells are filled, in {listing(repr(column.name) for column in gaps)}")
    if layout.categorical:
        notes.append(f"{listing(map(repr, layout.categorical))} encoded as categories")
    return [f"{dataset.name}: {note}" for note in notes]
