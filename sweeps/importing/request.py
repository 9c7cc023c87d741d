"""What a user says about a table of past runs, and what is said back before the import."""

from typing import Annotated

from pydantic import BaseModel, Field

from ..spec.fields import Document, Name, OneOrMany, Real

ColumnNames = Annotated[list[Name], Field(max_length=20), OneOrMany]


class ImportRequest(Document):
    lr: Name
    """The column of step sizes. A prefix such as `params_` or `config/` may be left out of any column's name."""
    metric: Name
    """The column of final scores."""
    method: Name | None = None
    """The column that names each run's method."""
    seed: Name | None = None
    """The column of seeds, by which methods are paired."""
    axes: ColumnNames = []
    """Columns whose values are settings of their own, such as a model's size."""
    best_over: ColumnNames = []
    """At each step size, take the best over these columns."""
    average: bool = False
    """Take runs that differ in further settings as repeats."""
    initial: Real | None = None
    """The score before training. With it, the target follows from the tolerance."""
    within: Annotated[Real, Field(ge=0)] | None = None
    """Good is within this share of the best score; 0.01 unless `initial` is given."""
    higher_is_better: bool | None = None
    """Must be given for a metric that is named like an accuracy."""
    empty_diverged: bool = False
    """Count a run with no score as diverged, even if it failed."""
    name: Name | None = None
    """The sweep's name; by default the file's."""
    filename: Name = "upload"


class PastColumn(BaseModel):
    name: str
    numeric: bool
    distinct: int
    examples: list[str]


class PastColumns(BaseModel):
    rows: int
    columns: list[PastColumn]
    suggested: dict[str, str]
    """For `lr`, `metric`, `method` and `seed`, a column that is named like one."""
