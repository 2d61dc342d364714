import html
import json
import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from kg2rules.api.querying import query
from kg2rules.api.report import write_report
from kg2rules.cli.app import app
from kg2rules.datalog.printer import term_text
from kg2rules.datalog.store import Store
from kg2rules.datalog.tables import Table
from kg2rules.encoders.graph import RDF_TYPE
from kg2rules.encoders.names import WELL_KNOWN
from kg2rules.errors import OutputError
from kg2rules.explain.paths.facts import ASKED, FIDELITY, NO_PATH
from kg2rules.report import page
from kg2rules.report.drawing import draw
from kg2rules.report.wording import Wording
from tests.browser import CHROMIUM, Browser

EX = "http://example.org/"
LABEL = WELL_KNOWN["rdfs"] + "label"
MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}}&amp;\"'\x1b"
SVG = "{http://www.w3.org/2000/svg}"
RULES = [
    "new_recommend(X,Y) :- likes(X,A), author(B,A), author(B,Y), X != Y.",
    "new_poet(X) :- author(X,A), poetry(A), has_pages(A).",
]
PROGRAM = f"""
likes(X,Y) :- triple(X,"{EX}likes",Y).
author(X,Y) :- triple(X,"{EX}author",Y).
poetry(X) :- triple(X,"{RDF_TYPE}","{EX}Poetry").
has_pages(X) :- literal(X,{term_text(MARKUP)},_).
{RULES[0]}
{RULES[1]}
predicted(X,"{EX}recommend",Y) :- new_recommend(X,Y).
predicted(X,"{RDF_TYPE}","{EX}Poet") :- new_poet(X).
"""
CHECK = {"rules": 2, "unsound": 0, "predictions": 61}
ENGINE = {"engine": "pydatalog", "missing": 0, "extra": 0, "sample": 30}


def fill(store, readers=60):
    """Each reader likes one book, and is recommended its author's other book."""
    author, liked, other = EX + "a", EX + "b1", MARKUP
    wrote = [(author, EX + "author", liked), (author, EX + "author", other)]
    likes = [(f"{EX}r{i}", EX + "likes", liked) for i in range(1, readers + 1)]
    poem = [wrote[0], (liked, RDF_TYPE, EX + "Poetry"), (liked, MARKUP, '"9"')]
    predictions = [(i, s, EX + "recommend", other, 900) for i, (s, _, _) in enumerate(likes, 1)]
    labels = [(liked, '"Livre"@fr'), (liked, '"Book one"@en'), (EX + "author", '"wrote"')]
    tables = {
        "triple": [*wrote, *likes, poem[1]],
        "literal": [*((s, LABEL, value) for s, value in labels), poem[2]],
        "prediction": [*predictions, (readers + 1, author, RDF_TYPE, EX + "Poet", 700)],
        "rule": [(1, EX + "recommend", RULES[0], 900), (2, RDF_TYPE, RULES[1], 700)],
        "rule_quality": [(1, 1200, 850), (2, 7, 990)],
        "derives": [*((1, i) for i, *_ in predictions), (2, readers + 1)],
        "evidence": [(i, 1, *t) for i, fact in enumerate(likes, 1) for t in [fact, *wrote]]
        + [(readers + 1, 2, *fact) for fact in poem],
        "path": [(1, 2, 1, 800)],
        "path_edge": [(1, step, *fact) for step, fact in enumerate([likes[1], *wrote], 1)],
        "concept": [(1, 1), (2, 2)],
        "occurrence": [(1, 1, "g"), (2, 2, "g")],
        "member": [(occ, name) for occ in (1, 2) for name in (liked, EX + "r2", EX + "r3")],
        "about": [("g", 2)],
        Table("concept_name", Concept=int, Name=str): [(1, "fans"), (2, MARKUP)],
        Table("concept_shape", Concept=int, Shape=int, Rank=int, Share=int, Example=int): [
            (1, 1, 1, 750, 1)
        ],
        Table("shape_node", Shape=int, Node=int, Label=str): [(1, 1, "Reader"), (1, 2, MARKUP)],
        Table("shape_edge", Shape=int, Source=int, Relation=str, Target=int): [
            (1, 1, EX + "likes", 2)
        ],
        Table("concept_part", Concept=int, Part=int, Share=int): [(2, 1, 1000)],
    }
    validation = {"mrr": 0.812, "hits@1": 0.7, "hits@10": 0.9, "precision": 0.8, "recall": 0.6}
    validation |= {"threshold": 0.5, "facts": 40, "curve": [[0.9, 1, 0.2], [0.5, 0.8, 0.6]]}
    metadata = {"prefixes": {"ex": EX}, "program": PROGRAM, "validation": validation}
    store.replace(tables, {**metadata, "check": {**CHECK, "engines": [ENGINE]}})


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with Store.create(folder / "store.duckdb", "model", "graph") as store:
        fill(store)
    return write_report(folder)


@pytest.fixture
def store(tmp_path):
    with Store.create(tmp_path / "store.duckdb", "model", "graph") as store:
        yield store


@pytest.mark.parametrize(
    "expected",
    [
        "61 new facts, derived by 2 rules",
        "The check passed",
        "pyDatalog: 0 missing, 0 extra, on a sample of 30 entities",
        "threshold 0.5",
        "If X likes A, B wrote A and B wrote Y, then X has recommend Y (X \u2260 Y).",
        "If X wrote A, A is a Poetry and A </script>",
        "any value, then X is a Poet.",
        RULES[0],
        "0.850 confidence 1,200 support 60 predictions",
        "ex:r2 likes Book one; ex:a wrote Book one",
        "c1 fans: ex:r2, Book one, ex:r3",
        "Built from c1 fans (100%)",
    ],
)
def test_the_page_says(report, expected):
    assert expected in words(report.read_text(encoding="utf-8"))


def test_the_queries_shown_give_what_is_shown(report):
    card = re.search('<details class="card" data-id="2".*?</details>', report.read_text(), re.S)[0]
    commands = [shlex.split(words(text)) for text in re.findall('"command">(.*?)</code>', card)]
    answers = [query(report.parent / name, goal) for _, _, name, goal in commands]
    assert [len(rows) for rows in answers] == [3, 3, 6]


@pytest.mark.parametrize("fault", [{"unsound": 1}, {"engines": [ENGINE, {**ENGINE, "extra": 2}]}])
def test_a_failed_check_is_shown(store, fault):
    store.replace({}, {"check": {**CHECK, "engines": [ENGINE], **fault}})
    text = words(page.report_html(store))
    assert "The check found a difference" in text and "No new facts" in text


def test_a_link_that_was_only_asked_about_is_marked(store):
    fill(store, readers=2)
    store.replace({ASKED: [(-1, "x", "r", "y", 20)], "path": [(1, -1, 1, 500)]})
    store.replace({FIDELITY: [(-1, 15, 3)], NO_PATH: [(1, "The ends are not connected.")]})
    text = words(page.report_html(store))
    assert "3 new facts" in text and "x r y (asked about; not predicted)" in text
    assert "score is 0.015; without them, 0.003" in text and "The ends are not connected." in text


def test_a_large_store_gives_its_top_predictions_and_says_so(store):
    fill(store, readers=100_000)
    text = page.report_html(store)
    assert len(text.encode()) < 10**7
    assert "holds 501 of 100,001 predictions" in text
    assert 'data-id="100001"' in text  # the example of the second rule


def test_a_section_stops_at_its_share_of_the_file(store, monkeypatch):
    fill(store)
    monkeypatch.setitem(page.BYTES, "predictions", 50_000)
    cards = re.findall("<details.*?</details>", text := page.report_html(store), re.S)
    assert 40_000 < len("".join(cards).encode()) <= 50_000
    assert f"holds {len(cards)} of 61 predictions" in text
    assert sum(page.BYTES.values()) < 9_500_000


def test_command(report, tmp_path):
    arguments = ["report", str(report.parent), "-o", str(tmp_path / "r.html"), "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["bytes"] == report.stat().st_size
    with pytest.raises(OutputError, match="also an input"):
        write_report(report.parent, report.parent / "store.duckdb")


def test_relations_that_end_alike_are_told_apart():
    names = ["/film/film/genre", "/tv/tv_program/genre", EX + "bornIn", "_member_meronym"]
    assert list(map(Wording({}, relations=names).verb, names)) == [
        *("has genre (film)", "has genre (tv program)", "born in", "has member meronym")
    ]


names = st.text(max_size=50) | st.sampled_from(["a", "b", "c", MARKUP, RDF_TYPE, '"1"'])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(names, names, names), max_size=6, unique=True), st.booleans())
def test_any_facts_give_a_valid_drawing(facts, predicted):
    root = ElementTree.fromstring(draw(facts, facts[0] if facts and predicted else None))
    assert len(list(root.iter(SVG + "polygon"))) == len(facts)
    assert int(root.get("width")) > 0


def test_nodes_on_parallel_paths_do_not_overlap():
    paths = ["XAY", "XBY", "XCDY", "XEDY", "XFY"]
    facts = [(path[i], "next", path[i + 1]) for path in paths for i in range(len(path) - 1)]
    root = ElementTree.fromstring(draw(facts, ("X", "new", "Y")))
    nodes = [g.find(SVG + "rect") for g in root if g.get("class", "").startswith("node")]
    corners = np.array([[float(node.get(axis)) for axis in "xy"] for node in nodes])
    gaps = np.abs(corners[:, None] - corners[None]).max(axis=2)
    assert len(nodes) == 8 and (gaps + 99 * np.eye(8)).min() > 28


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH; install it to test the report in a browser")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


SHOWN = "[...document.querySelectorAll('section:not([hidden]) .items > *')].map(e => +e.dataset.id)"


@pytest.mark.parametrize("view", ["overview", "rules", "predictions?id=2", "concepts"])
def test_a_narrow_page_fits_and_makes_no_requests(report, browser, view):
    browser.open(f"{report.as_uri()}#{view}", width=340)
    assert browser.js("document.querySelector('section:not([hidden])').id") == view.split("?")[0]
    assert browser.js("[document.documentElement.scrollWidth, document.images.length]") == [340, 0]
    sent = [e["params"]["request"]["url"] for e in browser.events if "request" in e["params"]]
    assert sent == [report.as_uri()]
    assert not {"Log.entryAdded", "Runtime.exceptionThrown"} & {e["method"] for e in browser.events}


def test_search_sort_and_links_by_keyboard(report, browser):
    browser.open(report.as_uri())
    for key in ("Tab", "Tab", "Enter"):
        browser.press(key)
    assert browser.js(SHOWN) == [1, 2]
    browser.press("Tab")
    browser.press("Tab")
    browser.call("Input.dispatchKeyEvent", type="keyDown", key="c", text="c")  # confidence
    assert browser.js(SHOWN) == [2, 1]
    browser.js("document.querySelector('#rules input').focus()")
    browser.call("Input.insertText", text="POET wrote")
    assert browser.js(SHOWN) == [2]
    browser.js("document.querySelector('#rules .figures a').focus()")
    browser.press("Enter")
    assert browser.js(SHOWN) == [61]
    assert browser.js("document.querySelector('details[open] svg').checkVisibility()")


def test_long_lists_grow_on_request(report, browser):
    browser.open(f"{report.as_uri()}#predictions")
    assert browser.js(SHOWN) == list(range(1, 41))
    browser.js("document.querySelector('#predictions button').click()")
    assert browser.js(SHOWN) == list(range(1, 62))
