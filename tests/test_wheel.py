"""The built package works far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def listing(package):
    walk = os.walk(package, followlinks=True)
    return {Path(folder, name).relative_to(package) for folder, _, names in walk for name in names}


def test_a_read_only_install_beside_the_users_own_modules(tmp_path):
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    skipped = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "*-out")
    shutil.copytree(ROOT, source, symlinks=True, ignore=skipped)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)  # by way of the sdist
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["kg2rules"]
    assert listing(site / "kg2rules") == listing(source / "kg2rules")

    # Root ignores permissions, but nobody can make a folder where a file is.
    home.touch()
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    installed = sorted(site.rglob("*"))

    work = tmp_path / "work"
    work.mkdir()
    for name in ("gnn", "explain", "datalog", "encoders"):
        (work / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    # A bare environment sees the dependencies by path, and so not the editable install.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    environment = {
        **{name: value for name, value in os.environ.items() if "CACHE" not in name},
        "HOME": str(home),
        "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")]),
    }
    run = [tmp_path / "venv/bin/python", "-m", "kg2rules", "run", "--steps=150", "--json"]
    summary = json.loads(subprocess.check_output([*run, "--threads=1"], cwd=work, env=environment))
    assert summary["check"]["passed"]
    assert summary["predictions"] > 0
    assert "new_friend" in (work / "kg2rules-out" / "report.html").read_text("utf-8")
    assert sorted(site.rglob("*")) == installed
