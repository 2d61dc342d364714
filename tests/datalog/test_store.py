"""Writing, refusing and surviving."""

import shutil
import signal
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.api.querying import list_predicates, query
from kg2rules.datalog.store import FORMAT, Store
from kg2rules.datalog.tables import TABLES, Table
from kg2rules.errors import InputError, Kg2RulesError
from tests.datalog.generators import names

FACT = ("a", "p", "b")

# Stops for good in the middle of a write, after one large table has gone in.
STALLED_WRITER = """
import sys, time
from kg2rules.datalog.store import Store
def stalling():
    print("writing", flush=True)
    yield time.sleep(100)
with getattr(Store, sys.argv[2])(sys.argv[1], "model", "graph") as store:
    many = {"Rule": range(300_000), "Pred": range(300_000)}
    store.replace({"triple": [], "derives": many, "path": stalling()}, {"note": "new"})
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "store.duckdb"
    with Store.create(path, "model", "graph") as store:
        store.replace({"triple": [FACT]}, {"note": "old"})
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original, tmp_path / "it's a.store.duckdb")


def assert_unchanged(path):
    with Store.open(path) as store:
        assert (store.rows("triple"), store.size("derives")) == ([FACT], 0)
        assert store.metadata("note") == "old"


def test_frames_columns_and_rows_replace_what_was_there(path):
    frame = pd.DataFrame({"O": ["NA", "007"], "S": pd.Categorical(["x", "y"]), "P": "null"})
    columns = {"rule": np.array([1, 2], np.int8), "prediction": range(2)}
    with Store.extend(path, "model", "graph") as store:
        for _ in range(2):
            store.replace({"triple": frame, "derives": columns, "about": iter([("g", 5)])})
    with duckdb.connect(path) as plain:
        assert plain.sql("SELECT S, P, O FROM triple").fetchall() == [
            ("x", "null", "NA"),
            ("y", "null", "007"),
        ]
        assert plain.sql("SELECT Rule, Pred FROM derives").fetchall() == [(1, 0), (2, 1)]
        assert plain.sql("FROM about").df().to_dict("records") == [{"Graph": "g", "Pred": 5}]


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.lists(names, min_size=20, max_size=30, unique=True))
def test_any_name_survives(original, strings):
    with Store.create(original.with_name("names.duckdb"), None, None) as store:
        store.replace({"triple": {"S": strings, "P": pd.Categorical(strings), "O": strings}})
        assert store.rows("triple") == [(name,) * 3 for name in strings]
        assert store.absent([*strings, "".join(strings)]) == {"".join(strings)}


def test_a_declared_table_is_a_predicate_and_a_foreign_one_is_not(path):
    with Store.extend(path, "model", "graph") as store:
        store.replace({Table("select", "it's extra", From=int, To=str): [(1, "a")]})
        store.sql.execute("CREATE TABLE notes AS SELECT 1.5 AS x")
    assert query(path, "select(N,X), triple(X,_,Y)") == [(1, "a", "b")]
    assert list_predicates(path)[len(TABLES)] == ("select", ["From", "To"], 1, "it's extra")
    assert "notes" not in [found.predicate for found in list_predicates(path)]


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"derives": [(1, 0.9)]}, "takes integers"),
        ({"derives": [(1, 2**31)]}, "unchanged"),
        ({"derives": [(1,)]}, "has 2 columns"),
        ({"about": [(None, 1)]}, "unchanged"),
        ({"derive": []}, "Did you mean derives"),
    ],
)
def test_a_failed_write_changes_nothing(path, facts, message):
    with Store.extend(path, "model", "graph") as store, pytest.raises(Kg2RulesError, match=message):
        store.replace({"triple": [], **facts}, {"note": "new"})
    assert_unchanged(path)


@pytest.mark.parametrize("how", ["extend", "create"])
def test_a_killed_write_changes_nothing_and_a_running_one_locks(path, how):
    arguments = [sys.executable, "-c", STALLED_WRITER, path, how]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as writer:
        try:
            assert writer.stdout.readline().strip() == b"writing"
            if how == "extend":
                with pytest.raises(InputError, match="is locked"):
                    Store.open(path)
        finally:
            writer.kill()
    assert writer.returncode == -signal.SIGKILL
    assert_unchanged(path)


def test_a_new_store_does_not_inherit_the_log_of_a_killed_one(path):
    with Store.extend(path, "model", "graph") as store:
        store.replace({"derives": [(1, 1)]})
        log = (wal := path.with_name(path.name + ".wal")).read_bytes()
    wal.write_bytes(log)
    with Store.create(path, "model", "graph") as store:
        store.replace({"triple": [FACT]}, {"note": "old"})
    assert_unchanged(path)


@pytest.mark.parametrize(
    ("model", "graph", "kind"),
    [("x", "graph", "model"), (None, "graph", "model"), ("model", "x", "graph")],
)
def test_explanations_of_another_model_or_graph_are_refused(path, model, graph, kind):
    with pytest.raises(InputError, match=f"another {kind}"), Store.extend(path, model, graph):
        pass
    assert_unchanged(path)


def test_a_store_needs_no_model(tmp_path):
    for _ in range(2):
        with Store.extend(tmp_path / "store.duckdb", None, "molecules") as store:
            store.replace({"concept": [(1, 1)]})
    with Store.open(tmp_path) as store, Store.open(tmp_path) as again:
        assert (store.model, again.graph, store.rows("concept")) == (None, "molecules", [(1, 1)])


def test_a_newer_store_is_refused(path):
    with Store.extend(path, "model", "graph") as store:
        store.replace({}, {"format": FORMAT + 1})
    with pytest.raises(InputError, match="Upgrade kg2rules"):
        Store.open(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"s,p,o\n" * 9000,
        lambda data: b"SQLite format 3\0" + bytes(9000),
        lambda data: data[: len(data) // 3],
        lambda data: data[:20_000] + bytes(1000 * [7]) + data[21_000:],
    ],
)
def test_a_damaged_or_foreign_file_gets_a_plain_message_and_is_left_alone(path, damage):
    path.write_bytes(data := damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged, or is not a kg2rules store"):
        query(path, "triple(S,P,O)")
    with pytest.raises(InputError), Store.extend(path, "model", "graph"):
        pass
    assert path.read_bytes() == data


def test_a_view_in_a_store_cannot_read_files(path, tmp_path):
    (tmp_path / "private.csv").write_text("key,value\nformat,1\n")
    with duckdb.connect(path) as plain:
        plain.execute(
            f"DROP TABLE _metadata; CREATE VIEW _metadata AS FROM '{tmp_path}/private.csv'"
        )
    with pytest.raises(InputError, match=r"disabled|damaged"):
        Store.open(path)
