"""Blocks as Markdown: short for a pull request or a Prefect artifact, or as a whole document."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from heldonce.report.blocks import Answer, Badge, Block, Facts, Heading, Notes, Table, Text
from heldonce.report.wording import words
from heldonce.results.record import Record

MOST_ROWS, MOST_COLUMNS, MOST_NOTES = 10, 5, 6
_JOINER = "\N{WORD JOINER}"


def as_markdown(record: Record, blocks: Iterable[Block], *, whole: bool = False) -> str:
    """Unless it is to be `whole`, headings are left out and long tables are cut."""
    text = partial(_text, words.backtick_guard(record))
    pieces = (piece for block in blocks for piece in _pieces(record, block, text, whole))
    return "\n\n".join(filter(None, pieces)) + "\n"


def as_document(record: Record, title: str, blocks: Iterable[Block]) -> str:
    return f"# {title}\n\n{as_markdown(record, blocks, whole=True)}"


def _pieces(record: Record, block: Block, text: Callable[..., str], whole: bool) -> Iterator[str]:
    match block:
        case Answer():
            verdict = f"{text(record.name)}: {text(block.headline)}"
            yield f"### {text(block.sentence) if block.sentence else verdict}"
            yield f"**{verdict}.** " * bool(block.sentence) + text(block.conclusion, 1500)
            yield f"**As of:** {block.as_of[:10]}" * whole
            yield f"**Main risk:** {text(block.risk)}" if block.risk else ""
            yield f"**Next:** {text(block.advice)}" if block.advice else ""
        case Heading():
            yield f"## {text(block.text)}" * whole
        case Facts():
            said = ((name, value or "Not declared.") for name, value in block.pairs)
            yield "\n".join(f"- **{text(name)}:** {text(value, 1500)}" for name, value in said)
        case Text():
            yield "> " * (block.tone == "alarm") + text(block.text, 1500 if whole else 500)
        case Notes():
            yield "\n".join(f"- {text(note)}" for note in block.items[:MOST_NOTES])
            yield words.first_of(block.items[:MOST_NOTES], block.items, "note").strip()
        case Table():
            shown = block.rows if whole else block.rows[:MOST_ROWS]
            used = [at for at in range(len(block.head)) if any(row[at] for row in shown)]
            cells = ([row[at] for at in used[:MOST_COLUMNS]] for row in (block.head, *shown))
            lines = [[text(e.text if isinstance(e, Badge) else e, 160) for e in r] for r in cells]
            lines.insert(1, ["---"] * len(lines[0]))
            yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
            yield text(block.reading) if whole else words.first_of(shown, block.rows, "row").strip()


def _text(guard: Callable[[str], str], value: object, most: int = 500) -> str:
    """One line that renders as it is written, and links to or notifies no one."""
    text = words.short(" ".join(guard(str(value)).replace("`", "").split()), most)
    # An underscore inside a word is no emphasis, and brackets are no link without what follows.
    text = re.sub(r"[\\*|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|^[-+=\[]", r"\\\g<0>", text)
    text = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", text)
    text = text.replace(words.OWN_BACKTICK, "\\`")
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # Mentions, references and bare addresses are linked after escapes are resolved.
    return re.sub(r"@|#|:(?=//)|\bwww(?=\.)", rf"\g<0>{_JOINER}", text, flags=re.IGNORECASE)
