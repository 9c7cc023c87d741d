"""Results as a notebook shows them: the ranked tables, the chart and the verdict."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from .charts.drawings import MOST_PANELS, draw
from .errors import InputError
from .grid_tables import grid_tables
from .plan import describe_axes
from .result_tables import cells, headings, target_line
from .results import Results


def as_html(results: Results) -> str:
    return "\n".join(_parts(results))


def _parts(results: Results) -> Iterator[str]:
    yield _line(results.name, "h3")
    for index, ranking in enumerate(results.rankings[:MOST_PANELS]):
        yield _line(describe_axes(results.settings[index].axes), "h4")
        rows = (
            [
                method.name_in_setting,
                *(cell.text + f" ({cell.interval})" * bool(cell.interval) for cell in cells(results, method)),
                " ".join(method.flags),
            ]
            for method in ranking
        )
        yield _table(["Method", *headings(results), "Flags"], rows)
        yield _line(target_line(results, index), "small")
    if (more := len(results.rankings) - MOST_PANELS) > 0:
        yield _line(f"{more:,} more settings are in client.table({results.id!r}).")
    for table in grid_tables(results):
        yield from (_line(table.title, "h4"), _table(table.headings, table.rows), _line(table.note, "small"))
    try:
        yield f'<div style="background: white; width: fit-content">{draw(results).render("svg").decode()}</div>'
    except InputError as error:
        yield _line(f"No chart: {error.mistakes[0].message}.")
    yield _line(results.verdict)
    for note in (*(f"{flag}: {results.advice_on(flag)}" for flag in results.raised_flags), *results.notes):
        yield f"<div>{_line(note, 'small')}</div>"


def _line(text: str, tag: str = "p") -> str:
    return f"<{tag}>{escape(text)}</{tag}>" if text else ""


def _table(names: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(texts: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(text))}</{tag}>" for text in texts) + "</tr>"

    return f"<table><thead>{row(names, 'th')}</thead><tbody>{''.join(row(each, 'td') for each in rows)}</tbody></table>"
