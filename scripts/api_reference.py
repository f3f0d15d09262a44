"""The API reference, as Markdown. Griffe reads the package's source, so nothing is imported."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import griffe

Documented = griffe.Function | griffe.Class
LINE = 88  # a longer signature gets a line for each argument


def _signature(item: Documented) -> str:
    kinds, parts = griffe.ParameterKind, list[str]()
    for p in item.parameters:
        star = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(
            p.kind or kinds.keyword_only, ""
        )
        if p.kind == kinds.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if p.name not in ("self", "cls"):
            default = f" = {p.default}" if p.default and not star else ""
            parts.append(f"{star}{p.name}{f': {p.annotation}' if p.annotation else ''}{default}")
    if isinstance(item, griffe.Class) and not parts:  # a named tuple, perhaps
        return f"class {item.name}({', '.join(map(str, item.bases))})".removesuffix("()")
    returns = f" -> {item.returns}" if isinstance(item, griffe.Function) and item.returns else ""
    short = f"{item.name}({', '.join(parts)}){returns}"
    tall = "".join(f"    {part},\n" for part in parts)
    return short if len(short) <= LINE else f"{item.name}(\n{tall}){returns}"


def _docstring(item: griffe.Object) -> Iterator[str]:
    # Detached from its object, a docstring's types stay text, and are not read as Python.
    detached = griffe.Docstring(item.docstring.value if item.docstring else "")
    for section in detached.parse("numpy", warnings=False):
        if isinstance(section, griffe.DocstringSectionText):
            yield section.value
        elif isinstance(section, griffe.DocstringSectionAdmonition):
            yield f"**{section.title}**\n\n{section.value.description}"
        elif isinstance(section, griffe.DocstringSectionExamples):
            yield "**Examples**"
            for form, text in section.value:
                yield text if form.value == "text" else f"```python\n{text}\n```"
        else:
            yield f"**{section.kind.value.capitalize()}**"
            shared = defaultdict(list)  # "a, b : int" is parsed as two entries
            for entry in section.value:
                shared[str(entry.annotation or ""), entry.description].append(
                    getattr(entry, "name", "")
                )
            for (kind, description), names in shared.items():
                term = ", ".join(f"`{name}`" for name in names if name)
                head = f"{term} *({kind})*" if term and kind else term or kind
                yield f"- {head}{': ' if description else ''}{' '.join(description.split())}"


def _public(parent: griffe.Object) -> Iterator[griffe.Object]:
    """The classes, functions and documented properties that a module or class defines."""
    members = parent.all_members if isinstance(parent, griffe.Class) else parent.members
    for name, member in members.items():
        own = not name.startswith("_") and (member.inherited or not member.is_alias)
        if own and member.docstring and not member.is_module:
            yield member.final_target if isinstance(member, griffe.Alias) else member


def _entry(item: griffe.Object, anchor: str, level: int) -> Iterator[str]:
    yield f'<h{level} id="{anchor}"><code>{item.name}</code></h{level}>'
    if isinstance(item, Documented):
        yield f"```python\n{_signature(item)}\n```"
    yield from _docstring(item)
    for member in _public(item):
        yield from _entry(member, f"{anchor}.{member.name}", level + 1)


def _modules(package: griffe.Module) -> Iterator[griffe.Module]:
    for name, module in sorted(package.members.items()):
        if isinstance(module, griffe.Module) and not name.startswith("_"):
            yield module
            yield from _modules(module)


def reference_pages(clone: Path) -> dict[str, str]:
    """Return a page for each part of the package, and an index, by file name."""
    package = griffe.load("comes_nb", search_paths=[clone], allow_inspection=False)
    assert isinstance(package, griffe.Module)
    pages: dict[str, list[str]] = defaultdict(list)
    lines = {}
    for module in _modules(package):
        part = module.path.split(".")[1]
        if items := list(_public(module)):
            notebook = re.findall(r"File to edit: [./]*(\S+\.ipynb)", module.source)[0]
            summary = " ".join(_docstring(module))
            pages[part] += [f"## `{module.path}`", f"{summary} [Source](../{notebook})."]
            lines[module.path] = f"- [`{module.path}`]({part}.md#{items[0].path}): {summary}"
        for item in items:
            pages[part] += _entry(item, item.path, 3)

    index = ["# API reference", "## After `import comes_nb as cn`"]
    for name in sorted(map(str, package.exports or [])):
        path, (summary, *_) = package[name].target_path, _docstring(package[name].final_target)
        link = f"{path.split('.')[1]}.md#{path}"
        index.append(f"- [`cn.{name}`]({link}): {summary.splitlines()[0]}")
    index += ["## Modules", "\n".join(lines.values())]
    written = {f"{part}.md": [f"# {part}", *blocks] for part, blocks in pages.items()}
    return {
        name: "\n\n".join(text) + "\n" for name, text in (written | {"index.md": index}).items()
    }
