"""The manual's examples, run word for word from the Markdown."""

import inspect
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

import heldonce
from heldonce.cli import main
from heldonce.cli.arguments import parser
from heldonce.cli.demo import digits
from manual import assert_shows, blocks, tokens
from simulated import LINEAR
from support import ROOT, missing_program, real_data

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "CHANGELOG.md"]
SCHEMA = json.loads((ROOT / "protocols" / "protocol.schema.json").read_text())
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


def missing(names, *pages):
    """The names that these pages do not give as code."""
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    code = re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL)
    return set(names) - set(re.findall(r"[\w-]+", " ".join(code)))


def test_the_readmes_protocol_gives_the_output_shown(project, capsys):
    [protocol], [shown] = (blocks(PAGES[0], language) for language in ("yaml", "text"))
    digits()["digits.csv"].to_csv(project.folder / "digits.csv", index=False)
    (project.folder / "digits.yaml").write_text(protocol.text)
    assert main(["evaluate", str(project.folder / "digits.yaml"), "--workers", "1"]) == 0
    assert_shows(capsys.readouterr().out, shown.text)


def test_the_tutorial_and_the_pages_that_go_on_from_it(project, one_core, follow):
    for name in ("tutorial", "ci", "monitoring", "python", "model-card"):
        follow(project.folder, f"docs/{name}.md")
    assert "invoices: Pass" in (project.folder / "summary.md").read_text()
    assert "early reminder" in (project.folder / "card.md").read_text()
    parts = json.loads((project.folder / "result.json").read_text())
    assert not missing(parts, "result.md")


@pytest.mark.parametrize("page", ["regression", "notebook"])
def test_a_page_with_data_from_scikit_learn(project, one_core, follow, page):
    follow(project.folder, f"docs/{page}.md")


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


def test_the_first_page_leads_to_every_other():
    index = (ROOT / "docs/index.md").read_text()
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in index] == ["index.md"]


def test_the_manual_is_under_forty_thousand_words():
    assert sum(len(page.read_text().split()) for page in PAGES[:-1]) < 40_000


def test_the_python_reference_is_current():
    generate = runpy.run_path(str(ROOT / "tools/api_reference.py"))["reference"]
    assert (ROOT / "docs/api.md").read_text() == generate(), "Run `make docs`."


def test_the_site_builds_with_a_search_index_and_nothing_remote(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    index = json.loads((tmp_path / "search/search_index.json").read_text())
    assert {each["location"].split(".html")[0] for each in index["docs"]} == {
        page.stem for page in PAGES[1:]
    }
    loaded = re.compile(r"""<(?:script|link|img)[^>]+(?:src|href)=["'](?:https?:)?//""")
    assert [page.name for page in tmp_path.glob("*.html") if loaded.search(page.read_text())] == []


def test_the_reference_names_every_command_flag_keyword_key_and_metric():
    [commands] = (action.choices for action in parser()._actions if action.choices)
    flags = {flag for each in commands.values() for flag in each._option_string_actions} - {"-h"}
    assert not missing([*commands, *flags], "commands.md", "compare.md", *TASKS)

    public = [getattr(heldonce, name) for name in heldonce.__all__]
    keywords = [k for f in public if inspect.isfunction(f) for k in inspect.signature(f).parameters]
    assert not missing([*heldonce.__all__, *keywords], "api.md", "python.md", "compare.md", *TASKS)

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
        "model-card",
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
    for name in ("hanna_coherence.csv", "robust03"):
        (project.folder / name).symlink_to(real_data(name))
    follow(project.folder, f"docs/{page}")
