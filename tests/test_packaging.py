"""What a user installs, in an environment of its own outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import pytest

from support import ROOT

UV = Path(sys.executable).with_name("uv")
pytestmark = pytest.mark.skipif(not UV.exists(), reason="needs the uv that `make install` brings")


def run(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A copy, because building leaves files that would hide a missing one next time."""
    folder = tmp_path_factory.mktemp("source") / "heldonce"
    shutil.copytree(
        ROOT,
        folder,
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"),
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
        run("git", *words, cwd=folder)
    run(UV, "build", "-q", "--wheel", cwd=folder)
    return folder


def test_the_wheel_holds_every_source_file_under_one_name(repository):
    names = set(zipfile.ZipFile(next(repository.glob("dist/*.whl"))).namelist())
    sources = run("git", "ls-files", "heldonce/*.*", "flows", "tasks", "protocols", cwd=repository)
    expected = {f"heldonce/{path.removeprefix('heldonce/')}" for path in sources.split()}
    assert {name for name in names if ".dist-info" not in name} == expected


@pytest.fixture
def tmp_path():
    """Not pytest's, which may be in memory: uv links its files only within one file system."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def borrow_bytecode(site):
    """Compiling the libraries again would take longer than the demo."""
    ours = Path(sysconfig.get_path("purelib"))
    for folder in {source.parent for source in site.rglob("*.py")}:
        if (
            compiled := ours / folder.relative_to(site) / "__pycache__"
        ).exists() and folder != site:
            (folder / "__pycache__").symlink_to(compiled)


def test_the_demo_runs_from_a_wheel_and_a_git_url_installs_the_same(
    repository, one_core, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    run(UV, "venv", "-q", "--python", sys.executable, "clean", cwd=tmp_path)
    [site] = tmp_path.glob("clean/lib/*/site-packages")

    def installed(source):
        words = ["-q", "--python", "clean", "--reinstall-package", "heldonce"]
        run(UV, "pip", "install", *words, "-c", ROOT / "requirements.lock", source, cwd=tmp_path)
        [package] = distributions(name="heldonce", path=[str(site)])
        return {str(each): each.read_binary() for each in package.files if "-info" not in str(each)}

    assert installed(f"git+file://{repository}") == installed(next(repository.glob("dist/*.whl")))
    borrow_bytecode(site)
    (tmp_path / "tasks.py").write_text("raise SystemExit('the wrong tasks')")
    parts = json.loads(run("clean/bin/heldonce", "demo", "--json", cwd=tmp_path))
    scores = {row["model"]: row["estimate"] for row in parts["leaderboard"]}
    assert parts["look"]["status"] == "first"
    assert scores[parts["challenger"]] < 0.8 * scores["naive"]
