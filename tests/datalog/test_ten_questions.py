"""The questions of docs/queries.md: each prints what the page shows, which is the true answer."""

import re
import shlex
import subprocess
from collections import Counter
from importlib.resources import files
from pathlib import Path

import networkx as nx
import pytest
import rdflib

from tests.datalog.conftest import EX

PAGE = (Path(__file__).parents[2] / "docs" / "queries.md").read_text("utf-8")
SECTION = PAGE.partition("## Ten questions")[2].partition("\n## ")[0]
BLOCKS = re.findall(r"```console\n(.*?)```", SECTION, re.DOTALL)


def recommendations(facts):
    """The planted rule's new facts, each with its matches."""
    wrote = [(s, o) for s, p, o in facts if p == "author"]
    found = {}
    for reader, _, liked in (fact for fact in facts if fact[1] == "likes"):
        for author in (s for s, o in wrote if o == liked):
            for book in (o for s, o in wrote if s == author):
                match = {
                    (reader, "likes", liked),
                    (author, "author", liked),
                    (author, "author", book),
                }
                found.setdefault((reader, "recommend", book), []).append(match)
    return {fact: matches for fact, matches in found.items() if fact not in facts}


@pytest.fixture(scope="module")
def truth():
    """The ten answers, from the example's graph and the rules that were planted in it."""
    graph = rdflib.Graph().parse(data=files("kg2rules").joinpath("example/books.ttl").read_bytes())
    facts = {tuple(str(term).removeprefix(EX) for term in triple) for triple in graph}
    new = recommendations(facts)
    wrong = [("author55", "author", "book115"), ("author49", "author", "book84")]
    (match,) = new["reader1", "recommend", "book84"]
    rule = "new_recommend(X,Y) :- likes(X,A), author(B,A), author(B,Y), X != Y."
    friends = nx.Graph((s, o) for s, p, o in facts if p == "friend")
    return [
        {(book,) for reader, _, book in new if reader == "reader12"},
        match,
        {tuple(rule.split())},
        {fact for fact, matches in new.items() if all(wrong[0] in match for match in matches)},
        new.keys() - recommendations(facts - set(wrong)).keys(),
        {(str(len(new)),)},
        {(who, str(n)) for who, n in Counter(fact[0] for fact in new).items() if n >= 3},
        {(book,) for _, _, book in new} - {(o,) for _, p, o in facts if p == "likes"},
        {(str(len(nx.node_connected_component(friends, "reader1"))),)},
        {("author",)},
    ]


@pytest.mark.parametrize("number", range(10))
def test_question(number, truth, example_run, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = BLOCKS[number].splitlines()
    *before, question = [line[2:] for line in lines if line.startswith("$ ")]
    for line in before:
        subprocess.run(line, shell=True, check=True)
    status, out, _ = command(example_run, *shlex.split(question)[3:])
    assert (status, out.splitlines()) == (0, lines[len(before) + 1 :])
    assert {tuple(line.replace("ex:", "").split()) for line in out.splitlines()[1:]} == truth[
        number
    ]
