"""The user's own modules: named by a protocol, or imported by those, and not installed."""

import ast
import hashlib
import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import glob
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from heldonce.errors import Key, SettingError
from heldonce.protocols.schema import Spec

_imported: dict[str, tuple[Path, dict[str, str]]] = {}


def named_code(spec: Spec) -> list[Any]:
    guarded = (each.metric for each in spec.compare.guardrails)
    metrics = [metric.function for metric in (spec.metric, *spec.also, *guarded)]
    estimators = [candidate.code for candidate in spec.candidates.values()]
    return [code for code in (*metrics, *estimators) if code is not None]


def is_installed(module: str, file: str | None) -> bool:
    """Installed code is known by its version; the rest must be known by its content."""
    if module.split(".")[0] in ("heldonce", *sys.stdlib_module_names):
        return True
    return bool(file and {"site-packages", "dist-packages"} & set(Path(file).parts))


def own_files(code: Iterable[Any], folder: Path) -> dict[str, str]:
    """The hash of each source file that the dotted names in `code` depend on."""
    return {
        name: hashlib.sha256(_source(file)).hexdigest()
        for name, file in sorted(module_files(code, folder).items())
    }


def own_sources(names: Iterable[Any], folder: Path, files: Iterable[str] = ()) -> dict[str, bytes]:
    """Return the content of the modules that these names need, and of further declared `files`."""
    found = module_files(names, folder)
    roots = {file.parents[name.count("/")].resolve() for name, file in found.items()}
    for pattern in files:
        matches = [
            (folder / each).resolve() for each in glob(pattern, root_dir=folder, recursive=True)
        ]
        for file in filter(Path.is_file, matches):
            root = next((each for each in roots if file.is_relative_to(each)), folder.resolve())
            if file.is_relative_to(root):
                found[file.relative_to(root).as_posix()] = file
    return {name: file.read_bytes() for name, file in found.items()}


def leaves_files_out(names: Iterable[Any], folder: Path) -> bool:
    """Tell whether a package of these modules holds other files, which they might read."""
    found = module_files(names, folder)
    tops = {file.parents[name.count("/") - 1] for name, file in found.items() if "/" in name}
    others = (each for top in tops for each in top.rglob("*") if each.suffix != ".pyc")
    return any(each.is_file() and each not in found.values() for each in others)


def _source(file: Path) -> bytes:
    # Git may change line endings between clones.
    return file.read_bytes().replace(b"\r\n", b"\n")


def module_files(code: Iterable[Any], folder: Path) -> dict[str, Path]:
    """Return the user's modules that these dotted names need, by their paths from their root."""
    found: dict[str, Path] = {}
    pending = [name.replace(":", ".") for name in code if isinstance(name, str)]
    while pending:
        dotted = pending.pop()
        for root in _roots(dotted, folder):
            for file in _files_on_the_way(dotted, root):
                relative = file.relative_to(root)
                if relative.as_posix() not in found:
                    found[relative.as_posix()] = file
                    pending += imports_of(_source(file), relative.parent.parts)
    return found


def _roots(dotted: str, folder: Path) -> list[Path]:
    """The protocol's folder; else wherever Python finds the module, such as an editable install."""
    top = dotted.split(".")[0]
    if any(_files_on_the_way(dotted, folder)):
        return [folder]
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place).parent for place in places if place and not is_installed(top, place)]


def _files_on_the_way(dotted: str, folder: Path) -> Iterator[Path]:
    for part in dotted.split("."):
        if not part.isidentifier():
            return
        candidates = (folder / f"{part}.py", folder / part / "__init__.py")
        yield from (file for file in candidates if file.is_file())
        folder = folder / part


def imports_of(source: bytes, package: tuple[str, ...]) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return []  # importing the module reports it
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = [node.module] if node.module else []
            names += [".".join([*base, *module, alias.name]) for alias in node.names]
    return names


@contextmanager
def importable(code: Iterable[Any], folder: Path) -> Iterator[None]:
    """Puts the folder on the path. Modules that changed since their import are imported anew:
    in a notebook, old code would otherwise run under the new code's digest."""
    state = (folder, own_files(code, folder))
    for top in {Path(file).parts[0].removesuffix(".py") for file in state[1]}:
        if _imported.get(top) != state:
            for module in [name for name in sys.modules if name.split(".")[0] == top]:
                del sys.modules[module]
            _imported[top] = state
    importlib.invalidate_caches()
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def resolve(code: Any, key: Key) -> Any:
    """The object that a dotted name stands for; any other object as it is."""
    if not isinstance(code, str):
        return code
    module, _, attribute = code.replace(":", ".").rpartition(".")
    if not module:
        raise SettingError(
            key, f"`{code}` needs its module, as in `sklearn.linear_model.LogisticRegression`."
        )
    if module == "__main__":
        raise SettingError(key, "names code in the running script. Pass the object itself.")
    # Cached bytecode is trusted by size and whole seconds, so it can outlive a quick edit.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise SettingError(
            key,
            f"cannot import `{code}` ({type(error).__name__}: {error}). Check the spelling, "
            "install the package, or put the module beside the protocol.",
        ) from None
    finally:
        sys.dont_write_bytecode = writes_bytecode
