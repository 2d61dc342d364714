"""The manual's examples run, and its links lead somewhere.

A page's ``python`` blocks and the ``$`` lines of its ``console`` blocks run in order, in a folder
that holds the example as books.ttl and its results as kg2rules-out. Their output is not compared,
since scores change with the processor. Blocks marked ``sh`` or ``text`` are not run.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import kg2rules
from kg2rules.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def command_lines(block):
    return re.findall(r"^\$ (.*)", block.replace("\\\n", " "), re.MULTILINE)


@each_page
def test_examples(page, example_run, cli, tmp_path, monkeypatch):
    shutil.copytree(example_run, tmp_path / "kg2rules-out")
    shutil.copy(kg2rules.EXAMPLE, tmp_path / "books.ttl")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "__main__"}
    for kind, block in BLOCK.findall(page.read_text("utf-8")):
        if kind == "python":
            exec(compile(block, page.name, "exec"), names)
        for line in command_lines(block) if kind == "console" else []:
            program, *arguments = shlex.split(line, comments=True)
            if program == "kg2rules" and not {"|", "||", ">", "&&", ";"} & set(arguments):
                status, out, err = cli(*arguments)  # in this process, which has torch loaded
                assert status == 0, f"{line}\n{out}{err}"
            else:
                subprocess.run(line, shell=True, check=True)


@each_page
def test_links(page):
    for target in re.findall(r"\]\(([^):]+)\)", BLOCK.sub("", page.read_text("utf-8"))):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_has_every_option():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`{name} " in reference
        flags = [option.opts[0] for option in command.params if option.opts[0].startswith("-")]
        assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", reference)] == []
