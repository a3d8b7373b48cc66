"""What a result is shown as. Blocks hold plain text, which only a renderer turns into markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from heldonce.report.charts import Forest, Plot


@dataclass(frozen=True)
class Badge:
    text: str
    tone: str


@dataclass(frozen=True)
class Text:
    """`tone` is `soft`, `strong`, `caution` or `alarm`."""

    text: str
    tone: str = ""
    # A word or two in bold before it, on the page.
    lead: str = ""
    kind: str = field(default="text", init=False)


@dataclass(frozen=True)
class Heading:
    """Begins a section. On the page, a `folded` one is closed until the reader opens it."""

    text: str
    folded: bool = False


@dataclass(frozen=True)
class Answer:
    """What a result comes to. `tone` is a verdict, and gives the colour."""

    headline: str
    tone: str
    as_of: str
    conclusion: str
    # What to do, in one plain sentence, which then stands above the headline.
    sentence: str | None = None
    risk: str | None = None
    advice: str | None = None
    # Which look it was.
    standing: str = ""
    # Why the gate is closed. Without one it is open.
    objection: str | None = None
    kind: str = field(default="answer", init=False)


@dataclass(frozen=True)
class Notes:
    items: Sequence[str]
    kind: str = field(default="notes", init=False)


@dataclass(frozen=True)
class Location:
    """A path, which must stay unbroken so that it can be copied."""

    label: str
    path: str


@dataclass(frozen=True)
class Table:
    """The columns in `words` hold prose and wrap. The rows in `strong` stand out."""

    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str | Badge]]
    reading: str = ""
    words: Sequence[int] = ()
    strong: Sequence[int] = ()
    kind: str = field(default="table", init=False)


@dataclass(frozen=True)
class Matrix:
    """Each row is a label, and cells of text, shade from 0 to 1 and whether they are right.

    `leads` are the words before the label of each row and of each column.
    """

    title: str
    head: Sequence[str]
    rows: Sequence[tuple[str, Sequence[tuple[str, float, bool]]]]
    reading: str
    leads: tuple[str, str] = ("", "")
    kind: str = field(default="matrix", init=False)


@dataclass(frozen=True)
class Facts:
    """A value of None was not declared."""

    pairs: Sequence[tuple[str, str | None]]
    kind: str = field(default="facts", init=False)


@dataclass(frozen=True)
class Group:
    """Side by side where there is room, or folded away under `folded`."""

    blocks: Sequence["Block"]
    folded: str | None = None
    kind: str = field(default="group", init=False)


Block = Heading | Answer | Notes | Location | Text | Table | Matrix | Facts | Group | Forest | Plot
