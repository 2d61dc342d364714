"""The library as a guest in the caller's process and notebook."""

import inspect
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import pytest

import kg2rules
from tests.graphs import mutual

GRAPH, MISSING = mutual()

# In a new process, since numba resets torch's thread count when it first starts its threads.
GUEST = """
import logging, os, pickle, random, signal, sys
import numba, numpy, threadpoolctl, torch
import sklearn.tree  # importing it draws a number from `random`
import kg2rules
from tests.graphs import STEPS, mutual

def state():
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return {
        "seeds": (random.getstate(), pickle.dumps(numpy.random.get_state())),
        "torch's seed": torch.get_rng_state().tolist(),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "logging": (logging.root.level, logging.root.handlers[:]),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        **pools,
    }

torch.set_num_threads(3)
before = state()
graph, missing = mutual()
done = kg2rules.run(graph, sys.argv[1], settings=kg2rules.Training(steps=STEPS), threads=1)
assert done.predictions and done.check.passed
for use in (kg2rules.predict, kg2rules.extract):
    use(done.model, graph)
for use in (kg2rules.why, kg2rules.evaluate, kg2rules.explain_paths):
    use(done.model, graph, missing)
kg2rules.check(done.model, done.rules, graph, engine="clingo")
kg2rules.query(done.folder, "prediction(1,S,P,O,_)")
after = state()
assert not (changed := [name for name in before if before[name] != after[name]]), changed
assert numba.get_num_threads() == numba.config.NUMBA_NUM_THREADS
"""


def test_the_library_prints_nothing_and_changes_no_global_state(tmp_path):
    command = [sys.executable, "-c", GUEST, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("name", kg2rules.__all__)
def test_each_name_loads_and_is_documented(name):
    value = getattr(kg2rules, name)
    assert f"`{name}" in (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8")
    if inspect.isfunction(value):
        assert value.__doc__
        assert value.__annotations__.keys() == {*inspect.signature(value).parameters, "return"}
    if name.endswith("Error"):
        assert issubclass(value, kg2rules.Kg2RulesError)


def test_the_package_is_marked_as_typed():
    assert files("kg2rules").joinpath("py.typed").is_file()


def test_results_show_in_a_notebook(saved_model):
    fact = min(MISSING)
    rules, (reason,) = (
        kg2rules.extract(saved_model, GRAPH),
        kg2rules.why(saved_model, GRAPH, [fact]),
    )
    (explanation,) = explanations = kg2rules.explain_paths(saved_model, GRAPH, [fact])
    for table, text in [
        (kg2rules.predict(saved_model, GRAPH), fact[0]),
        (explanations, fact[0]),
        (rules, "new_friend(X,Y)"),
    ]:
        assert "<table" in (html := table._repr_html_())
        assert text in html
    for drawn in (rules.rules[0], reason, explanation, explanation.paths[0]):
        svg = ElementTree.fromstring(drawn._repr_svg_())
        assert svg.tag.endswith("svg")
        assert "friend" in "".join(svg.itertext())


def test_results_convert(saved_model):
    found = kg2rules.predict(saved_model, GRAPH)
    assert set(kg2rules.read_triples(found.to_frame())) == MISSING
    assert len(found.to_rdflib()) == len(MISSING)
    nothing = kg2rules.predict(saved_model, [*GRAPH, *MISSING]).to_frame()
    assert (list(nothing.columns), len(nothing)) == (list(found.to_frame().columns), 0)


@pytest.mark.parametrize(
    "mistake", [{"threads": 0}, {"threshold": 7}, {"top": 0}, {"device": "abacus"}], ids=str
)
def test_bad_settings_are_input_errors(mistake, saved_model):
    with pytest.raises(kg2rules.InputError, match=str(*mistake.values())):
        kg2rules.predict(saved_model, GRAPH, **mistake)
