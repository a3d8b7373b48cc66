import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from heldonce.cli import main
from manual import assert_shows, blocks
from support import ROOT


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
