"""What a run's files look like in MLflow: without anything that shows or tests a cell.

One function cleans the files that are about to be logged, those that `verify` compares, and those
that `scrub` finds in the runs of an earlier release.
"""

import json
import os
import pickletools
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML

from heldonce.adapters.expectations import without_values
from heldonce.adapters.storage.store import Store, files_in
from heldonce.core.sample import STEP_AHEAD
from heldonce.protocols.own_code import module_files
from heldonce.protocols.schema import NAIVE

# The order of the rows is that of their hashes, against which a guess at a row can be tested.
UNLOGGED = ("ledger/fingerprint.parquet", "order.parquet", "claim.json")
MODELS = ("model", "baseline_model", "final_model")
# Where results quote cells. All but one are in those of formats 1 and 2 alone.
_QUOTED = {
    r"(fails expect_\w+(?: in [\d,]+ rows?)?) \(.*?\)\."
    r"(?= Correct| `| The table| expect_|\s*$)": r"\1.",
    r"(could not run on .{1,200}?): .*": r"\1.",
    r"(is also in development) \(.*\)": r"\1",
    r"(loses) the spelling of .*?\.(?= If they)": r"\1 some spellings.",
    # A model's warning is in another library's words, which may quote anything.
    r"(warned in \d+ of \d+ folds): [^\n]*": r"\1.",
    r" These differ: .*\.(?= The result may)": "",
}


@contextmanager
def staged(store: Store, files: Mapping[str, Path]) -> Iterator[Path]:
    """Yield a folder with each file or folder at its place in the run, cleaned."""
    with store.scratch() as folder:
        for place, path in files.items():
            for file in files_in(path) if path.is_dir() else [path]:
                copy = folder / place / file.relative_to(path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(file, copy)
                except OSError:
                    shutil.copyfile(file, copy)
        clean(folder)
        yield folder


def clean(folder: Path) -> None:
    """Clean a run's files in place. A file is replaced and never written to, as it may be a
    link."""
    for name in UNLOGGED:
        (folder / name).unlink(missing_ok=True)
    for path in [each for each in folder.iterdir() if each.is_file()]:
        # A file that cannot be read is not ours, or was changed, which `verify` reports.
        with suppress(ValueError, KeyError, TypeError, pa.ArrowException):
            if (content := _cleaned(path)) is not None:
                path.unlink()
                path.write_bytes(content)
    for name in MODELS:
        prune_model(folder / name)


def _cleaned(path: Path) -> bytes | None:
    if path.suffix == ".parquet" and "predictions" in path.name:
        table, sink = pq.read_table(path), pa.BufferOutputStream()
        if STEP_AHEAD in table.column_names:
            # A forecast's `naive` is a copy of earlier targets.
            table = table.drop_columns([n for n in table.column_names if n == f"{NAIVE}.value"])
        pq.write_table(table.sort_by("row").combine_chunks(), sink)
        return bytes(sink.getvalue())
    if path.name == "validation.json":
        found = json.loads(path.read_bytes())
        for each in found["results"]:
            each["result"] = without_values(each["expectation_config"]["type"], each["result"])
        return json.dumps(found, indent=2).encode()
    if path.name == "result.json":
        return json.dumps(cleaned_json(json.loads(path.read_bytes())), indent=2).encode()
    if path.name in ("report.html", "summary.md"):
        pieces = r"(?<=>)[^<]+" if path.suffix == ".html" else r".+"
        text = path.read_text(encoding="utf-8")
        return re.sub(pieces, lambda found: _cleaned_text(found[0]), text).encode()
    return None


def cleaned_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: cleaned_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [cleaned_json(each) for each in value]
    return _cleaned_text(value) if isinstance(value, str) else value


def _cleaned_text(text: str) -> str:
    if len(text) < 30:
        return text
    for quoted, plain in _QUOTED.items():
        text = re.sub(quoted, plain, text, flags=re.DOTALL)
    return text


def prune_model(model: Path) -> list[str]:
    """Remove what a model of format 2 took from its package, beyond the modules that it imports.

    Return the other files that stay, since one of those modules may read them.
    """
    code, described = model / "code", model / "MLmodel"
    if not described.is_file() or not code.is_dir():
        return []
    facts = (YAML(typ="safe").load(described).get("metadata") or {}).get("heldonce")
    own = [each for each in files_in(code) if not _is_our_copy(each.relative_to(code))]
    if not facts or facts.get("format", 1) > 2 or not own:
        return []
    tops = {each.relative_to(code).parts[0].removesuffix(".py") for each in own}
    named = {name for name in _strings_in(model) if name.split(".")[0] in tops}
    needed = {code / name for name in module_files(named, code)} & {*own}
    text = b"\n".join(each.read_bytes() for each in needed)
    kept = []
    for file in (each for each in own if each not in needed):
        # Code that finds its files while it runs may need any of them.
        found = (
            rb"import_module|__import__|pkgutil"
            if file.suffix == ".py"
            else rb"__file__|resources|pkgutil"
        )
        if re.search(found + rb"""|["'/]""" + re.escape(file.name.encode()) + rb"""["']""", text):
            kept.append(file.relative_to(model).as_posix())
        elif file.suffix not in (".so", ".pyd"):
            file.unlink()
    return kept


def _is_our_copy(relative: Path) -> bool:
    return relative.parts[0].startswith("heldonce_model_")


def _strings_in(model: Path) -> Iterator[str]:
    """Yield the texts in a model's pickle, the names of its modules among them, without loading
    it."""
    for path in (each for each in model.rglob("model.pkl") if "code" not in each.parts[-3:-1]):
        with path.open("rb") as file:
            yield from (each for _, each, _ in pickletools.genops(file) if isinstance(each, str))
