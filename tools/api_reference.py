"""Write docs/api.md from the public functions' signatures and docstrings."""

import inspect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import heldonce
from heldonce.results.result import Result

PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def _call(name: str, signature: inspect.Signature) -> str:
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"`heldonce.{name}{inspect.Signature(bare)}`"


def _pieces() -> Iterator[str]:
    yield "# Python reference"
    yield "`make docs` generates this page from the source. [Python](python.md) introduces it."
    for name in sorted(heldonce.__all__, key=lambda each: (each[0].isupper(), each)):
        member = getattr(heldonce, name)
        yield f"## {name}"
        if inspect.isfunction(member):
            yield _call(name, inspect.signature(member))
        # The keys that a class lists after its first paragraph have their own page.
        text = inspect.getdoc(member) or ""
        yield text.split("\n\n")[0] if inspect.isclass(member) else text
    yield "## Result"
    yield inspect.getdoc(Result) or ""
    rows = ["| Attribute | Is |", "|---|---|"]
    for name, member in vars(Result).items():
        if not name.startswith("_"):
            call = "" if isinstance(member, property | cached_property) else "()"
            rows.append(f"| `{name}{call}` | {' '.join(str(member.__doc__).split())} |")
    yield "\n".join(rows)


def reference() -> str:
    return "\n\n".join(_pieces()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
