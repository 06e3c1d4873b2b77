"""A sweep's comparison as text, Markdown, CSV, LaTeX and a plot."""

import re
from collections.abc import Callable

import numpy as np

from seqtag.data.formats.writers import format_spreadsheet
from seqtag.reports.templates import render_template
from seqtag.sweeps.comparison import Comparison, MeanAndDeviation, Row
from seqtag.sweeps.sweep_directory import format_overrides

_MARKDOWN_SPECIAL = re.compile(r"[\\`*|<\[&~$]|(?<!\w)_|_(?!\w)")
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # Directly after a row's `\\`, a bracket or an asterisk would be read as an argument.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "\n": " ",
    }
)


def format_text_table(comparison: Comparison) -> str:
    """Return the comparison in aligned columns.

    Args:
        comparison: The results of a sweep.
    """
    header = _format_header(comparison)
    sections = [[_format_cells(comparison, row) for row in rows] for rows in comparison.sections]
    widths = [max(map(len, column)) for column in zip(header, *(row for rows in sections for row in rows), strict=True)]

    def format_line(cells: list[str]) -> str:
        return "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()

    tables = ["\n".join(map(format_line, [header, *rows])) for rows in sections]
    return "\n\n".join(filter(None, [*tables, "\n".join([*comparison.notes, *comparison.missing])])) + "\n"


def format_markdown_table(comparison: Comparison) -> str:
    """Return the comparison as one Markdown table per section.

    Args:
        comparison: The results of a sweep.
    """

    def escape_markdown(text: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)

    def format_line(cells: list[str]) -> str:
        return f"| {' | '.join(map(escape_markdown, cells))} |"

    header = _format_header(comparison)
    separator = ["---"] * len(header)
    tables = [[header, separator, *(_format_cells(comparison, row) for row in rows)] for rows in comparison.sections]
    paragraphs = [
        *("\n".join(map(format_line, table)) for table in tables),
        *map(escape_markdown, [*comparison.notes, *comparison.missing]),
    ]
    return "\n\n".join(paragraphs) + "\n"


def format_latex_table(comparison: Comparison) -> str:
    """Return the comparison as a `tabular` environment that needs no package. Notes follow as comments.

    Args:
        comparison: The results of a sweep.
    """

    def format_line(cells: list[str]) -> str:
        # A paper has no use for the last column, the run numbers.
        return " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells[:-1]) + r" \\"

    header = _format_header(comparison)
    alignment = "l" * len(comparison.keys) + "r" * (len(header) - len(comparison.keys) - 1)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", format_line(header), r"\hline"]
    for rows in comparison.sections:
        lines += [*(format_line(_format_cells(comparison, row)) for row in rows), r"\hline"]
    lines.append(r"\end{tabular}")
    lines += [f"% {line}" for note in [*comparison.notes, *comparison.missing] for line in note.splitlines()]
    return "\n".join(lines) + "\n"


def format_csv_table(comparison: Comparison) -> str:
    """Return the comparison as CSV. Scores are fractions, as in `metrics.json`.

    Args:
        comparison: The results of a sweep.
    """
    names = [f"{split}_f1" for split in comparison.splits]
    names += [f"{split}_intent_accuracy" for split in comparison.intent_splits]
    score_names = [f"{name}{suffix}" for name in names for suffix in ("", "_deviation")]
    table: list[list[object]] = [
        [
            *comparison.keys,
            "rank",
            *comparison.repetition_names,
            *score_names,
            "p",
            "train_seconds",
            "parameters",
            "runs",
        ]
    ]
    for rows in comparison.sections:
        for rank, row in enumerate(rows, 1):
            scores = [value for score in _list_scores(comparison, row) for value in score or (None, None)]
            cells = ["" if value is None else f"{value:.6f}" for value in (*scores, row.p_value, row.seconds)]
            parameter_count = "" if row.parameter_count is None else row.parameter_count
            run_numbers = " ".join(map(str, row.runs))
            table.append(
                [
                    *row.settings.values(),
                    rank,
                    *_count_repetitions(comparison, row),
                    *cells,
                    parameter_count,
                    run_numbers,
                ]
            )
    return format_spreadsheet(table)


def render_plot(comparison: Comparison) -> str:
    """Return an SVG plot of each row's mean F1 and standard deviation by split, with one axis per section.

    Args:
        comparison: The results of a sweep.
    """
    panels = []
    for rows in comparison.sections:
        scores = [(100 * mean, 100 * (deviation or 0)) for row in rows for mean, deviation in row.f1.values()]
        minimum = min(mean - deviation for mean, deviation in scores)
        maximum = max(mean + deviation for mean, deviation in scores)
        step = next(step for step in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50) if maximum - minimum <= 6 * step)
        ticks = step * np.arange(np.floor(minimum / step - 0.1), np.ceil(maximum / step + 0.1) + 1)
        labels = [
            format_overrides({key: value for key, value in row.settings.items() if value}) or "all" for row in rows
        ]
        panels.append({"ticks": ticks.tolist(), "rows": list(zip(labels, rows, strict=True))})
    max_label_length = max((len(label) for panel in panels for label, _ in panel["rows"]), default=0)
    left_margin = 20 + round(7.3 * max_label_length)
    return render_template("sweep_plot.svg", panels=panels, splits=comparison.splits, left=left_margin)


TABLE_FORMATS: dict[str, tuple[str, Callable[[Comparison], str]]] = {
    "text": ("table.txt", format_text_table),
    "markdown": ("table.md", format_markdown_table),
    "csv": ("table.csv", format_csv_table),
    "latex": ("table.tex", format_latex_table),
    "svg": ("plot.svg", render_plot),
}
"""The file name and the formatting function of each `--format`."""


def _format_header(comparison: Comparison) -> list[str]:
    score_names = [split if split == "agreement" else f"{split} F1" for split in comparison.splits]
    score_names += [f"{split} intent accuracy" for split in comparison.intent_splits]
    return [*comparison.keys, *comparison.repetition_names, *score_names, "p", "seconds", "parameters", "runs"]


def _format_cells(comparison: Comparison, row: Row) -> list[str]:
    return [
        *row.settings.values(),
        *map(str, _count_repetitions(comparison, row)),
        *("" if score is None else _format_score(score) for score in _list_scores(comparison, row)),
        "best" if row.p_value is None else f"{row.p_value:.3f}",
        f"{row.seconds:.0f}",
        "" if row.parameter_count is None else f"{row.parameter_count:,}",
        " ".join(map(str, row.runs)),
    ]


def _list_scores(comparison: Comparison, row: Row) -> list[MeanAndDeviation | None]:
    return [*map(row.f1.get, comparison.splits), *map(row.intent_accuracy.get, comparison.intent_splits)]


def _count_repetitions(comparison: Comparison, row: Row) -> list[int]:
    return [row.repetitions[name] for name in comparison.repetition_names]


def _format_score(score: MeanAndDeviation) -> str:
    return f"{100 * score.mean:.2f}" + ("" if score.deviation is None else f" ± {100 * score.deviation:.2f}")
