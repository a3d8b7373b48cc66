"""The manual's examples, run word for word from the Markdown."""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from jsonschema import Draft7Validator
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

import heldonce
from heldonce.cli import main
from heldonce.cli.arguments import parser
from heldonce.cli.demo import digits
from simulated import LINEAR
from support import ROOT, missing_program, real_data

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "CHANGELOG.md"]
SCHEMA = json.loads((ROOT / "protocols" / "protocol.schema.json").read_text())
NUMBER = re.compile(r"-?\d+\.\d+")
# What a fragment of a protocol is laid over.
BASE = {
    "version": 1,
    "data": "invoices.csv",
    "task": "classification",
    "target": "late",
    "metric": "log_loss",
    "candidates": dict.fromkeys(["current", "new"], LINEAR),
}

TASKS = ("forecasts.md", "judges.md", "retrieval.md")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@dataclass
class Block:
    language: str
    text: str
    runs: bool

    @property
    def commands(self):
        return self.text.replace("\\\n", " ").splitlines()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, language=None):
    found = tokens(page)
    return [
        Block(token.info, token.content, not before.content.startswith("<!-- not run"))
        for before, token in pairwise(found)
        if token.type == "fence" and language in (None, token.info)
    ]


def missing(names, *pages):
    """The names that these pages do not give as code."""
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    code = re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)
    return set(names) - set(re.findall(r"[\w-]+", " ".join(code)))


def assert_shows(output, shown):
    """`...` skips lines, wrapping is free, and other library versions may move the digits."""
    output, shown = (re.sub(r"about [\d,]+ new", "about N new", text) for text in (output, shown))
    said = " ".join(output.split())
    for passage in re.split(r"(?m)^ *\.\.\.$", shown):
        passage = " ".join(passage.split())
        found = re.search(f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(passage))), said)
        assert found, f"{passage}\n\nis not in\n\n{output}"
        expected = [float(number) for number in NUMBER.findall(passage)]
        assert list(map(float, found.groups())) == pytest.approx(expected, abs=0.02)
        said = said[found.end() :]


@pytest.fixture
def follow(monkeypatch, capsys):
    """Does what a reader of these pages would. A block whose first line is `# FILE` or
    `# add to FILE` is saved, and a `text` block shows the output of the one before."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "100")

    def command(line):
        words, expected = shlex.split(line, comments=True), re.search(r"# exits with (\d)", line)
        if words[0] != "heldonce":
            subprocess.run(["sh", "-ec", line], check=True, timeout=60)
            return ""
        words, file = (words[:-2], words[-1]) if words[-2] == ">" else (words, None)
        code, output = main(words[1:]), capsys.readouterr()
        assert code == (int(expected[1]) if expected else 0), f"{line}\n{output.err}"
        if file:
            Path(file).write_text(output.out)
        return output.out

    def page_in(folder, name):
        monkeypatch.chdir(folder)
        names, output = {}, ""
        for block in (block for block in blocks(ROOT / name) if block.runs):
            if saved := re.match(r"# (add to )?(\w+\.\w+)\n", block.text):
                with open(saved[2], "a" if saved[1] else "w") as file:
                    file.write(block.text)
            elif block.language == "sh":
                output = "".join(map(command, block.commands))
            elif block.language == "python":
                exec(block.text, names)
                output = capsys.readouterr().out
            elif block.language == "text":
                assert_shows(output, block.text)

    return page_in


def test_the_readmes_protocol_gives_the_output_shown(project, capsys):
    [protocol], [shown] = (blocks(PAGES[0], language) for language in ("yaml", "text"))
    digits()["digits.csv"].to_csv(project.folder / "digits.csv", index=False)
    (project.folder / "digits.yaml").write_text(protocol.text)
    assert main(["evaluate", str(project.folder / "digits.yaml"), "--workers", "1"]) == 0
    assert_shows(capsys.readouterr().out, shown.text)


def test_the_tutorial_and_the_pages_that_go_on_from_it(project, one_core, follow):
    for name in ("tutorial", "ci", "monitoring", "python"):
        follow(project.folder, f"docs/{name}.md")
    assert "invoices: Pass" in (project.folder / "summary.md").read_text()
    parts = json.loads((project.folder / "result.json").read_text())
    assert not missing(parts, "result.md")


def test_comparing_ready_made_predictions(tmp_path, follow):
    follow(tmp_path, "docs/compare.md")
    assert (tmp_path / "report.html").exists()


def test_the_schema_is_where_the_editor_is_told(tmp_path, follow):
    follow(tmp_path, "docs/protocol.md")
    [name] = re.findall(r"\$schema=(\S+)", (ROOT / "docs/protocol.md").read_text())
    assert json.loads((tmp_path / name).read_text()) == SCHEMA


def test_the_workflow_uses_the_commands_that_were_run():
    page = ROOT / "docs/ci.md"
    [workflow] = blocks(page, "yaml")
    job = YAML(typ="safe").load(workflow.text)["jobs"]["gate"]
    steps = [step["run"].split(" && ")[0] for step in job["steps"] if "run" in step]
    assert steps[1:] == [line for block in blocks(page, "sh") for line in block.commands]


def test_the_workflow_passes_actionlint():
    [workflow] = blocks(ROOT / "docs/ci.md", "yaml")
    linter = shutil.which("actionlint") or missing_program("actionlint")
    done = subprocess.run([linter, "-"], input=workflow.text, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout


@every_page
def test_each_yaml_example_is_a_protocol_or_part_of_one(page, tmp_path):
    yaml = YAML(typ="safe", pure=True)
    for block in blocks(page, "yaml"):
        if block.text.startswith("# .github"):
            continue
        for keys in list(yaml.load_all(block.text)):
            whole = keys if "version" in keys else BASE | keys
            Draft7Validator(SCHEMA).validate(whole)
            yaml.dump(whole, tmp_path / "example.yaml")
            heldonce.load(tmp_path / "example.yaml")


@every_page
def test_each_command_has_only_flags_that_exist(page):
    for line in (line for block in blocks(page, "sh") for line in block.commands):
        if line.startswith("heldonce "):
            parser().parse_args(shlex.split(line.split(" > ")[0], comments=True)[1:])


def anchors(page):
    found = tokens(page)
    headings = (found[at + 1].content for at, t in enumerate(found) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_each_relative_link_resolves(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    links = [
        urlsplit(url) for each in inline if (url := each.attrGet("href") or each.attrGet("src"))
    ]
    broken = []
    for link in (link for link in links if not link.scheme):
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    assert not broken


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_reference_names_every_command_flag_keyword_key_and_metric():
    [commands] = (action.choices for action in parser()._actions if action.choices)
    flags = {flag for each in commands.values() for flag in each._option_string_actions} - {"-h"}
    assert not missing([*commands, *flags], "commands.md", "compare.md", *TASKS)

    public = [getattr(heldonce, name) for name in heldonce.__all__]
    keywords = [k for f in public if inspect.isfunction(f) for k in inspect.signature(f).parameters]
    assert not missing([*heldonce.__all__, *keywords], "python.md", "compare.md", *TASKS)

    sections = [SCHEMA, *SCHEMA["definitions"].values()]
    keys = [key for section in sections for key in section.get("properties", ())]
    pages = (
        "protocol",
        "data",
        "contract",
        "decision",
        "evidence",
        "monitoring",
        "intervals",
        "forecasts",
    )
    assert not missing(keys, *TASKS, *(f"{page}.md" for page in pages))
    assert not missing(SCHEMA["definitions"]["MetricName"]["enum"], "intervals.md", *TASKS)


def test_the_survival_page(project, follow):
    pytest.importorskip("sksurv")
    for name in ("breast_cancer_survival.csv", "gbsg_risks.csv"):
        shutil.copy(real_data(name), project.folder)
    follow(project.folder, "docs/survival.md")


@pytest.mark.parametrize("page", TASKS)
def test_a_worked_page(project, one_core, follow, page):
    for name in ("m4_hourly.parquet", "hanna_coherence.csv", "robust03"):
        (project.folder / name).symlink_to(real_data(name))
    follow(project.folder, f"docs/{page}")
