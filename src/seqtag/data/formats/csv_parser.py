"""The standard library's CSV parser, with a field size limit of its own.

`csv.field_size_limit` is process-wide, and its default of 131,072 characters is too small for a document in a cell.
A second instance of the extension module has separate state, so no other thread or library sees the change.
"""

import csv
from importlib.util import find_spec, module_from_spec
from typing import Any

from seqtag.core.limits import MAX_LINE_CHARACTERS


def _load_parser() -> Any:
    spec = find_spec(csv.reader.__module__)
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_LINE_CHARACTERS)
    return module


csv_parser = _load_parser()
