"""Imports run down the layers of docs/architecture.md."""

import ast
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LEAVES = {"errors", "executor", "files", "kernel", "records"}
LAYERS = {"datalog", "encoders", "gnn", "explain"}
# For each folder, the parts of kg2rules that it may import besides itself and the leaves.
MAY_IMPORT = {
    "datalog": set(),
    "encoders": set(),
    "gnn": {"encoders"},
    "explain": {"gnn", "encoders", "datalog"},
    "kg2rules/report": {"encoders", "datalog"},
    "kg2rules/api": {*LAYERS, "report"},
    "kg2rules/cli": {*LAYERS, "api"},
}


def imports(files):
    """Each file with each dotted name that it imports, inside functions too."""
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{file} has a relative import"
                start = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((file, [*start, *alias.name.split(".")]) for alias in node.names)


def violations(files, parts, banned=()):
    allowed, banned = parts | LEAVES, {*LAYERS, "benchmarks", "tests", *banned}
    return [
        f"{file.relative_to(ROOT)} imports {'.'.join(name)}"
        for file, name in imports(list(files))
        if name[0] in banned or (name[0] == "kg2rules" and not allowed & set(name[1:2]))
    ]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_layer(folder):
    banned = ["torch"] if folder in ("datalog", "encoders", "kg2rules/report") else []
    parts = MAY_IMPORT[folder] | {Path(folder).name}
    assert violations((ROOT / folder).rglob("*.py"), parts, banned) == []


def test_leaves_import_only_leaves():
    assert violations([ROOT / "kg2rules" / f"{name}.py" for name in LEAVES], set(), ["torch"]) == []


def test_setup_lists_every_package():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = [file.parent for top in {*LAYERS, "kg2rules"} for file in (ROOT / top).rglob("*.py")]
    names = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    expected = {name if name.startswith("kg2rules") else f"kg2rules.{name}" for name in names}
    assert set(setup["options"]["packages"].split()) == expected


def test_the_command_line_starts_without_heavy_libraries():
    code = "import sys, kg2rules.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numba", "numpy", "pandas", "duckdb", "rdflib"} & set(loaded)
