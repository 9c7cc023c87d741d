"""The ranked tables as LaTeX."""

from collections.abc import Iterator, Sequence

from ...sweeps.grid_tables import TextTable, grid_tables
from ...sweeps.plan import describe_axes
from ...sweeps.result_tables import Cell, cells, headings, legend, share_notes, target_line
from ...sweeps.results import FLAG_ADVICE, MethodResult, Results
from .latex_text import escaped, with_powers

# A float cannot break across pages, and LaTeX holds only a few dozen that it has not yet placed.
ROWS_PER_TABLE = 30
TABLES_PER_FLUSH = 12


def to_latex(results: Results) -> str:
    tables = [*_rankings(results), *(part for table in grid_tables(results) for part in _text_tables(table))]
    flushed = [table + "\n\\clearpage" * (at % TABLES_PER_FLUSH == 0) for at, table in enumerate(tables, 1)]
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\n\n".join(flushed) + "\n"


def _rankings(results: Results) -> Iterator[str]:
    """Each setting is ranked by itself, under its own target."""
    flags = results.raised_flags
    names = ["Method", *headings(results), *["Flags"] * bool(flags)]
    rows: list[str] = []
    for index, ranking in enumerate(results.rankings):
        axes = describe_axes(results.settings[index].axes)
        title = rf"\textbf{{{escaped(axes)}.}} " * bool(axes) + with_powers(target_line(results, index))
        rule = r"\midrule" + "\n"
        for at, method in enumerate(ranking):
            is_first = at == 0 or len(rows) % ROWS_PER_TABLE == 0
            above = rf"{rule}\multicolumn{{{len(names)}}}{{l}}{{{title}}} \\" + "\n" if is_first else ""
            rows.append(above + _method_row(results, method, bool(flags)))
    so_far = f" The sweep is {results.state}, so these are not final." * (results.state != "finished")
    metric = results.as_for(results.methods).metric
    caption = " ".join([f"Step-size sensitivity on {results.name}, by {metric}.{so_far}", *results.notes])
    meanings = (f"{flag}: {FLAG_ADVICE[flag].partition('. ')[0]}." for flag in flags)
    note = " ".join([results.verdict, legend(results), *meanings, *share_notes(results.methods)[:ROWS_PER_TABLE]])
    return _tables(caption, names, rows, note)


def _method_row(results: Results, method: MethodResult, has_flags: bool) -> str:
    figures = map(_cell, cells(results, method))
    return _row([escaped(method.name_in_setting), *figures, *[escaped(", ".join(method.flags))] * has_flags])


def _cell(cell: Cell) -> str:
    text = rf"\textbf{{\boldmath {with_powers(cell.text)}}}" if cell.leads else with_powers(cell.text)
    return text + rf" {{\scriptsize ({with_powers(cell.interval)})}}" * bool(cell.interval)


def _text_tables(table: TextTable) -> Iterator[str]:
    rows = [
        "\\midrule\n" * (at % ROWS_PER_TABLE == 0) + _row([escaped(name), *map(with_powers, figures)])
        for at, (name, *figures) in enumerate(table.rows)
    ]
    return _tables(f"{table.title}.", table.headings, rows, table.note)


def _row(cells: Sequence[str]) -> str:
    # The braces keep a rule from reading a name in parentheses as its argument.
    return f"{{{cells[0]}}} & {' & '.join(cells[1:])} \\\\"


def _heading(name: str) -> str:
    """On two lines, so that the columns stay as narrow as their figures."""
    if not (spaces := [at for at, character in enumerate(name) if character == " "]):
        return escaped(name)
    middle = min(spaces, key=lambda at: abs(2 * at - len(name)))
    return rf"\shortstack[r]{{\strut {escaped(name[:middle])}\\\strut {escaped(name[middle + 1 :])}}}"


def _tables(caption: str, names: Sequence[str], rows: list[str], note: str) -> Iterator[str]:
    for start in range(0, len(rows), ROWS_PER_TABLE):
        is_last = start + ROWS_PER_TABLE >= len(rows)
        lines = [
            r"\begin{table}[tp]",
            r"\centering",
            rf"\caption{{{escaped(caption)}{' Continued.' * bool(start)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(names) - 1)}}}",
            r"\toprule",
            _row(list(map(_heading, names))),
            *rows[start : start + ROWS_PER_TABLE],
            r"\bottomrule",
            r"\end{tabular}}",
            *[rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escaped(note)}}}"] * bool(note and is_last),
            r"\end{table}",
        ]
        yield "\n".join(lines)
