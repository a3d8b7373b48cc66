from html import unescape

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rendering import summary

PIECES = [*"\\*_~|[]()<>&#!-+=:$ \na", "1.", "@team", "&lt;", "<b>", "[a](b)", "[a]: b", "---"]
rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip))
def test_a_users_text_renders_as_written(text):
    score = {"model": text, "metric": "m", "set": "all", "slice": None, "estimate": 1.0}
    score |= {"rows": 1, "low": None, "high": None, "reason": None}
    parts = {
        "kind": "compare",
        "name": "n",
        "created_at": "2026",
        "conclusion": text,
        "scores": [score],
    }
    written = summary(parts)
    html = rendered(written).replace("\N{WORD JOINER}", "")
    for tag in ("p", "td"):
        shown = html.split(f"<{tag}>")[1].split(f"</{tag}>")[0]
        assert "<" not in shown
        assert unescape(shown) == " ".join(text.split())
    assert "@team" not in written


def test_the_summary_is_short_and_leads_with_what_failed(evaluation):
    parts, _, _ = evaluation(models=100, values=200)
    parts["conditions"][-1].update(verdict="fail", action="redesign")
    parts |= {"verdict": "fail", "look": {"status": "reused", "reason": "A typo"}}
    lines = summary(parts).splitlines()
    assert len(lines) < 50
    assert lines[0].startswith("### Keep old")
    assert ": Fail, on a reused holdout" in lines[2]
    assert "Reused holdout" in lines[4]
    assert next(line for line in lines if "Guardrail" in line).endswith("| Fail | Redesign |")
