"""Describing a class or function that was passed as an object, for the protocol's digest."""

import ast
import hashlib
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, timedelta
from functools import partial
from numbers import Number
from pathlib import Path
from textwrap import indent
from types import CodeType, SimpleNamespace
from typing import Any

from heldonce.protocols.own_code import is_installed, own_files

_DATA = (str, bytes, Number, dict, list, tuple, set, frozenset, range, date, timedelta, partial)
_ARRAYS = ("numpy", "pandas", "scipy")


def described(code: Any, plain: Callable[[Any], Any], bare: bool) -> Any:
    """An installed one by its name; the user's own also by its code and all that this refers to.

    With `bare`, the code's comments and layout do not count.
    """
    if not _is_own(code):
        return _name(code)
    pending, seen, sources = [code], set(), []
    values: list[tuple[str, Any]] = []
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        sources.append(_source(each, bare) if inspect.isfunction(each) else _name(each))
        for name, value in _references(each):
            if inspect.ismodule(value):
                values.append((name, own_files([value.__name__], Path.cwd())))
            elif not (inspect.isclass(value) or inspect.isroutine(value)):
                values += [(name, _content(value))] * _is_data(value)
            elif not hasattr(value, "__qualname__"):
                continue  # a descriptor, such as those that scikit-learn adds to each subclass
            elif _is_own(value):
                pending.append(value)
            else:
                values.append((name, _name(value)))
    text = "\n".join(sources)
    for name, value in values:
        # What the code itself changes, such as a log of calls, is state and not a setting.
        if not re.search(rf"\b{name}(\.(append|add|extend)\(|(\[.*\])? \+=|\[.*\] =)", text):
            with suppress(RecursionError):
                sources.append(json.dumps([name, plain(value)], sort_keys=True))
    return {"name": _name(code), "code": hashlib.sha256("\n".join(sources).encode()).hexdigest()}


def _is_data(value: Any) -> bool:
    """Tell settings from helpers such as loggers and random generators, whose state moves on."""
    return (
        isinstance(value, (*_DATA, SimpleNamespace))
        or is_dataclass(value)
        or hasattr(value, "get_params")
        or (type(value).__module__.split(".")[0] in _ARRAYS and hasattr(value, "shape"))
        or (_is_own(type(value)) and hasattr(value, "__dict__"))
    )


def _content(value: Any) -> Any:
    """Return what a value holds, in a form that does not depend on its layout in memory."""
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_csv"):
        return value.to_csv()
    if hasattr(value, "tocoo"):
        return [value.shape, value.tocoo().coords, value.tocoo().data]
    if isinstance(value, _DATA) or hasattr(value, "get_params") or hasattr(value, "shape"):
        return value
    return [type(value), getattr(value, "__dict__", None) or repr(value)]


def _name(code: Any) -> str:
    module = getattr(code, "__module__", None) or ""
    public = [part for part in module.split(".") if part and not part.startswith("_")]
    return ".".join([*public, code.__qualname__])


def _is_own(code: Any) -> bool:
    module = getattr(code, "__module__", None) or "builtins"
    return not is_installed(module, getattr(sys.modules.get(module), "__file__", None))


def _references(code: Any) -> Iterator[tuple[str, Any]]:
    if inspect.isclass(code):
        yield from ((base.__name__, base) for base in code.__bases__)
        for name, member in vars(code).items():
            member = getattr(member, "__func__", None) or getattr(member, "fget", member)
            if name.startswith("__annotate"):
                continue  # from Python 3.14 on, a function that refers to the whole class body
            if inspect.isfunction(member) or not name.startswith("_"):
                yield name, member
    elif inspect.isfunction(code):
        cells = (cell.cell_contents for cell in code.__closure__ or ())
        yield from zip(code.__code__.co_freevars, cells, strict=True)
        yield "defaults", [code.__defaults__, code.__kwdefaults__]
        names = sorted({name for part in _nested(code.__code__) for name in part.co_names})
        yield from ((name, code.__globals__[name]) for name in names if name in code.__globals__)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(function: Any, bare: bool) -> str:
    try:
        source = inspect.getsource(function)
        # A lambda's line may be no statement of its own.
        with suppress(SyntaxError):
            return ast.unparse(ast.parse(f"if 1:\n{indent(source, ' ')}")) if bare else source
        return source
    except OSError:
        # Typed at a prompt.
        return repr(
            [
                (part.co_code, part.co_names, [c for c in part.co_consts if not inspect.iscode(c)])
                for part in _nested(function.__code__)
            ]
        )
