"""Rewrite the table of formats in formats.md from the format registry. `make docs` runs this."""

import re
from pathlib import Path

from seqtag.data.formats.registry import FORMATS

OUTPUT_PATH = Path(__file__).with_name("formats.md")
HEADER = "| Format | Description |\n|---|---|\n"


def generate_page():
    rows = []
    for entry in FORMATS:
        name = f"[`{entry.name}`]({entry.page})" if entry.page else f"`{entry.name}`"
        if entry.description:
            rows.append([name, entry.description])
        else:
            rows[-1][0] += f", {name}"
    table = HEADER + "".join(f"| {names} | {description} |\n" for names, description in rows)
    return re.sub(rf"{re.escape(HEADER)}(?:\|.*\n)*", lambda _: table, OUTPUT_PATH.read_text(encoding="utf-8"))


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_page(), encoding="utf-8")
