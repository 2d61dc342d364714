"""Files of format 1 stay readable, and a model that breaks the guarantees is refused."""

import gzip
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save

import kg2rules
from kg2rules.gnn.model_file import reading
from tests.graphs import mutual, write_tsv

GRAPH, MISSING = mutual()
RULE = "new_friend(X,Y) :- friend(Y,X), X != Y."


def test_a_model_of_format_1(saved_model):
    assert set(kg2rules.predict(saved_model, GRAPH)) == {(*fact, 0.94) for fact in MISSING}
    assert [rule.text for rule in kg2rules.extract(saved_model, GRAPH).rules] == [RULE]


def test_a_store_of_format_1(saved_model, tmp_path):
    store = tmp_path / "store.duckdb"
    store.write_bytes(gzip.decompress(saved_model.with_suffix(".duckdb.gz").read_bytes()))
    assert set(kg2rules.query(store, "prediction(_,S,P,O,940)")) == MISSING
    assert set(kg2rules.query(store, "predicted(S,P,O), not triple(S,P,O)")) == MISSING
    assert "person107" in kg2rules.write_report(store).read_text("utf-8")
    # The fingerprints of model and graph are still those that the store recorded.
    kg2rules.explain_paths(saved_model, GRAPH, sorted(MISSING)[:1], store=store)


@pytest.fixture
def refusal(cli, tmp_path):
    """The one line with which ``predict`` refuses a model file of these bytes."""

    def predict(data):
        (tmp_path / "model").write_bytes(data)
        status, out, err = cli("predict", tmp_path / "model", write_tsv(tmp_path / "g.tsv", GRAPH))
        assert (status, out, len(err.splitlines())) == (2, "", 1), err
        return err

    return predict


def test_truncated_and_foreign_files(refusal, saved_model):
    whole = saved_model.read_bytes()
    truncated = [whole[:size] for size in (0, 7, 100, len(whole) // 2, len(whole) - 1)]
    headers = [None, {"kg2rules": "[]"}, {"kg2rules": "{"}, {"kg2rules": "[" * 10**5}]
    foreign = [save({"weight": np.ones(3)}, header) for header in headers]
    for data in [*truncated, *foreign, pickle.dumps({"weight": 1}), b"a\tr\tb\n" * 9, b"\xff" * 99]:
        assert "is damaged or not a kg2rules model" in refusal(data)


def test_a_newer_format(refusal):
    assert "Upgrade" in refusal(save({}, {"kg2rules": json.dumps({"format_version": 2})}))


@pytest.fixture
def file(saved_model):
    with reading(saved_model) as file:
        return file


def test_every_weight_has_its_sign_and_bounds_checked(file, refusal):
    for name, values in file.tensors.items():
        wrong = [32767] if name != "allowed" and values.size else []
        wrong += [-32768 if name.endswith(("bias", "marks")) else -1] * len(wrong)
        wrong += [1] * (name.startswith("steps") and name.endswith("bias"))  # unreached pairs
        for value in wrong:
            changed = values.copy()
            changed.flat[-1] = value
            tampered = replace(file, tensors={**file.tensors, name: changed})
            assert f"{name} is not between" in refusal(tampered.to_bytes())


def test_weights_of_the_wrong_type_or_shape(file, refusal):
    name = "features.mix"
    others = {key: value for key, value in file.tensors.items() if key != name}
    for tensor in [{}, {name: file.tensors[name] + 0.5}, {name: file.tensors[name][1:]}]:
        assert "do not fit" in refusal(replace(file, tensors={**others, **tensor}).to_bytes())


@pytest.mark.parametrize(
    "change",
    [
        {"threshold": 0},
        {"threshold": float("nan")},
        {"threshold": "0.5"},
        {"calibration": {"starts": [0, 1], "levels": [900, 100]}},
        {"calibration": {"starts": [0], "levels": [2000]}},
        {"calibration": {"starts": [-(2**31)], "levels": [900]}},
        {"shape": {"encoding": "anchored", "width": 10**9, "rounds": 1, "depth": 2}},
        {"shape": {"encoding": "anchored", "width": 32.0, "rounds": 1, "depth": 2}},
        {"vocabulary": {"relations": [7], "classes": [], "properties": [], "values": []}},
        {"validation": None},
        {"validation": {"mrr": "good"}},
        {"kind": "transformer"},
    ],
    ids=str,
)
def test_tampered_metadata(change, file, refusal):
    assert "damaged" in refusal(replace(file, metadata={**file.metadata, **change}).to_bytes())
