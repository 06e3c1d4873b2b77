"""Write api.md from the docstrings of the public names. `make docs` runs this."""

import inspect
import re
from pathlib import Path

import seqtag

OUTPUT_PATH = Path(__file__).with_name("api.md")
HEADER = """# API reference

`make docs` generates this page from the docstrings. Only the names on this page are public; the modules under
`seqtag` are not. [Use seqtag from Python](python.md) is the overview.
"""
INTERNAL_METHODS = {"forward", "extra_repr"}


def format_signature(name, function):
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def format_docstring(docstring):
    """Convert Google-style sections to Markdown lists."""
    lines = []
    section = None
    for line in inspect.cleandoc(docstring or "").splitlines():
        if heading := re.fullmatch(r"(Args|Attributes|Returns|Yields|Raises):", line):
            section = heading[1]
            lines += [f"**{section.replace('Args', 'Arguments')}**", ""]
        elif section not in (None, "Returns", "Yields") and (entry := re.fullmatch(r" {4}([*\w]+): (.*)", line)):
            lines.append(f"- `{entry[1]}`: {entry[2]}")
        else:
            lines.append(line.removeprefix("    ") if section else line)
    return "\n".join(lines)


def format_members(class_name, public_class):
    for name, member in vars(public_class).items():
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        is_public = name in ("__init__", "__call__") or not (name.startswith("_") or name in INTERNAL_METHODS)
        is_hook = getattr(function, "__override__", False)
        if not is_public or is_hook or not inspect.isfunction(function) or not function.__doc__:
            continue
        title = {"__init__": class_name, "__call__": f"{class_name}.__call__"}.get(name, f"{class_name}.{name}")
        if not isinstance(member, property):
            title = format_signature(title, getattr(public_class, name))
        yield f"### `{title}`\n\n{format_docstring(function.__doc__)}\n"


def generate_reference():
    sections = [HEADER]
    for name in sorted(seqtag.__all__, key=str.lower):
        value = getattr(seqtag, name)
        title = name if inspect.isclass(value) else format_signature(name, value)
        sections.append(f"## `seqtag.{title}`\n\n{format_docstring(value.__doc__)}\n")
        if inspect.isclass(value):
            sections += format_members(name, value)
    return "\n".join(sections)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), encoding="utf-8")
