"""Blocks as short Markdown, for a pull request or a Prefect artifact."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from heldonce.report.blocks import Badge, Block, Decision, Notes, Table, Text
from heldonce.report.wording import words
from heldonce.results.record import Record

MOST_ROWS, MOST_COLUMNS, MOST_NOTES = 10, 5, 6
_JOINER = "\N{WORD JOINER}"


def as_markdown(record: Record, blocks: Iterable[Block]) -> str:
    text = partial(_text, words.backtick_guard(record))
    pieces = (piece for block in blocks for piece in _pieces(record, block, text))
    return "\n\n".join(filter(None, pieces)) + "\n"


def _pieces(record: Record, block: Block, text: Callable[..., str]) -> Iterator[str]:
    match block:
        case Decision():
            verdict = f"{text(record.name)}: {block.headline}"
            yield f"### {text(block.sentence) if block.sentence else verdict}"
            yield f"**{verdict}.** " * bool(block.sentence) + text(block.conclusion, 1500)
            yield f"**Next:** {text(block.advice)}" if block.advice else ""
        case Text():
            yield "> " * (block.tone == "alarm") + text(block.text)
        case Notes():
            yield "\n".join(f"- {text(note)}" for note in block.items[:MOST_NOTES])
            yield words.first_of(block.items[:MOST_NOTES], block.items, "note").strip()
        case Table():
            shown = block.rows[:MOST_ROWS]
            used = [at for at in range(len(block.head)) if any(row[at] for row in shown)]
            cells = ([row[at] for at in used[:MOST_COLUMNS]] for row in (block.head, *shown))
            lines = [[text(e.text if isinstance(e, Badge) else e, 160) for e in r] for r in cells]
            lines.insert(1, ["---"] * len(lines[0]))
            yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
            yield words.first_of(shown, block.rows, "row").strip()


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
