"""The LaTeX export, and that every form of the results says the same."""

import json
import math
import random
import re
import shutil
import subprocess

import numpy as np
import pytest
from curves import grid_results, noisy, results_for, valley
from pytest import approx

from stepsweep.service.sweeps.latex import to_latex
from stepsweep.service.sweeps.latex_text import escaped, with_powers
from stepsweep.sweeps.charts.sensitivity import sensitivity
from stepsweep.sweeps.result_tables import cells
from stepsweep.sweeps.results import Results
from stepsweep.sweeps.wording import number

GRID = np.arange(-4, 4.1, 0.5)


def random_method(draw):
    """Valleys with second dips, cliffs, failures and noise."""
    dips = [valley(draw.choice([0.2, 0.22, 0.3, 0.99]), draw.uniform(0.02, 0.5), draw.uniform(-5, 5)) for _ in range(2)]
    cliff, gap = draw.choice([-9, 1, 9, 9, 9, 9]), draw.choice([0, 9, 9, 9])
    smooth = noisy(lambda *at: min(dip(*at) for dip in dips), draw.choice([0, 0.01, 0.1]), draw.random())
    return lambda x, seed: "failed" if x == gap else None if x > cliff else smooth(x, seed)


@pytest.mark.parametrize("seed", range(60))
def test_verdict_table_bars_latex_and_json_agree(seed):
    draw = random.Random(seed)
    view = draw.choice([{}, {}, {"tolerance": 0.3}, {"within": 0.2}, {"target": 0.3}, {"aggregate": "median"}])
    formulas = {f"m{at}": random_method(draw) for at in range(draw.randint(1, 4))}
    text = results_for(formulas, GRID, seeds=draw.choice([1, 3, 5]), **view).model_dump_json()
    results = Results.model_validate(json.loads(text, parse_constant=pytest.fail))
    methods, latex = results.methods, to_latex(results)
    bars = sensitivity(results, methods, log=False)["datasets"]["ranges"]
    widths = [method.good_decades for method in methods]
    assert widths == sorted(widths, reverse=True)
    assert re.findall(r"^\{(m\d)\} &", latex, re.MULTILINE) == [method.label for method in methods]
    assert escaped(results.verdict) in latex
    for method in methods:
        row, width = cells(results, method), method.good_decades
        assert sum(math.log10(high / low) for low, high in method.good_ranges) == approx(width, abs=1e-9)
        assert sum(bar["end"] - bar["decade"] for bar in bars if bar["method"] == method.label) == approx(width)
        assert float(row[0].text.removeprefix("≥ ")) == approx(width, abs=0.0051)
        line = re.search(rf"^\{{{method.label}\}} & .*", latex, re.MULTILINE)[0].split(" & ")[1:]
        assert all(with_powers(cell.text) in part for cell, part in zip(row, line, strict=False))
        assert [cell.leads for cell in row] == ["textbf" in part for part in line[: len(row)]]
        if ends := method.intervals.good_decades:
            assert ends[0] - 1e-9 <= width <= ends[1] + 1e-9
        if method.good_ranges:
            assert any(low * 0.999 <= method.recommended_lr <= high * 1.001 for low, high in method.good_ranges)
        if method.best is not None and "target" not in view:
            assert method.tolerance_profile[results.allowance[1]] == approx(width, abs=1e-9)
            assert method.own_good_decades >= width - 1e-9
        missed = re.search(rf"{method.label}[^;(]* (never reached|missed) the target", results.finding)
        assert not (missed and method.good_ranges)
    if said := re.search(r"(m\d) has the best score \(([^,)]+)([^)]*)\)", results.finding):
        best = min(method.best for method in methods if method.best is not None)
        assert {each.label for each in methods if "best" in each.leads} == {said[1], *re.findall(r"m\d", said[3])}
        assert (next(each.best for each in methods if each.label == said[1]), said[2]) == (best, number(best))
    if widest := re.search(r"and (m\d )?the widest good range \((at least )?([\d.]+)([^)]*)\)", results.finding):
        assert (widest[1] or said[1]).strip() == methods[0].label
        assert (bool(widest[2]), float(widest[3])) == (methods[0].may_be_wider, approx(widths[0], abs=0.051))
        assert re.findall(r"m\d", widest[4]) == [each.label for each in methods[1:] if "good_decades" in each.leads]
    if advice := re.match(r"Use (m\d) at a step size of ([^ ;]+)", results.advice):
        (advised,) = (method for method in methods if method.label == advice[1])
        assert (bool(advised.good_ranges), advice[2]) == (True, cells(results, advised)[3].text)


def test_a_grid_is_ranked_by_setting_with_targets_and_flags():
    settings = [{"a": valley(0.2, 0.1), "b": valley(0.2, 0.05)}, {"a": valley(0.5, 0.01), "b": valley(0.5, 0.2)}]
    ranked = to_latex(grid_results(settings, GRID, spread=1e4)).split(r"\end{table}")[0]
    assert re.findall(
        r"data=set \d|\$\\leq\$ 0\.\d+(?=,)|^\{[ab]\}|edge(?= \\\\)", ranked.split("bottomrule")[0], re.MULTILINE
    ) == [
        *("data=set 0", r"$\leq$ 0.28", "{b}", "{a}"),
        *("data=set 1", r"$\leq$ 0.55", "{a}", "edge", "{b}"),
    ]
    assert "Column scales differ" in ranked


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("η=1 Δλ", r"$\eta$=1 $\Delta${}$\lambda$"),
        ("β₂ x²", r"$\beta$\textsubscript{2} x\textsuperscript{2}"),
        ("µP Übung", r"$\mu$P \"{U}bung"),
        (r"\input{x}_%", r"\textbackslash{}input\{x\}\_\%"),
        ("学", "{[}U+5B66{]}"),
    ],
)
def test_text_stays_text(text, latex):
    assert escaped(text) == latex


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs texlive-latex-recommended")
def test_it_compiles_whatever_the_labels_and_however_large(tmp_path):
    every_character = "".join(map(chr, [*range(1, 0x530), *range(0x2000, 0x2300), 0x5B66, 0x1F600]))
    labels = ["(η=1) #1 & 50%", "[a]", "*$$^^41", *re.findall(r".{1,60}", every_character, re.DOTALL)]
    odd = results_for(dict.fromkeys(labels, valley(2e-9, 1e-3)), GRID - 3, seeds=3)
    large = grid_results([{"ü": valley(at=at / 500), "η": valley(0, 0.1)} for at in range(500)], [-1, 0, 1], seeds=1)
    (tmp_path / "tables.tex").write_text(
        to_latex(odd.model_copy(update={"name": labels[0]})) + to_latex(large), "ascii"
    )
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search("Missing character|Float too large", (tmp_path / "paper.log").read_text("latin-1"))
