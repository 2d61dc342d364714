"""Damaged files give a graph or one of our errors. FUZZ_ROUNDS=100000 runs for minutes."""

import contextlib
import gzip
import os
import random

import pytest

from kg2rules.encoders.reading import read_graph
from kg2rules.encoders.source import File
from kg2rules.errors import Kg2RulesError

SAMPLES = {
    "a.csv": 'Title\n\nsubject,relation,object,note\n"a, b",r,"c\nd",x\ne,r,"f ""g""",\n',
    "b.tsv": 'subject\trelation\tobject\tscore\n\'=a\tr\t" b"\t0.5\n',
    "c.txt": "# s p o\na r b\nb r c\nc q a\n",
    "d.txt": "sep=;\na;r;b;1\nb;r;c;2\n",
    "e.ttl": '@prefix : <a:> .\n:a a :C ; :p [ :q ( 1 "x"@en ) ], _:b, "\\u00e9"^^:t .\n',
    "f.jsonld": '{"@context": [{"p": {"@id": "a:p"}}], "@id": "a:a", "p": [1, {"@value": "x"}]}',
    "g.rdf": '<?xml version="1.0"?><!DOCTYPE r [<!ENTITY e "http://e/">]>\n<r:RDF xmlns:e="&e;" '
    'xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><e:A e:p="1"><e:q r:resource="&e;b"/>'
    "</e:A></r:RDF>",
}
PIECES = [bytes([byte]) for byte in b"\0\t\n\r \"',;#|<>[]{}()\\@:&=\xff"]
PIECES += ["\ufeff".encode(), "\u2028".encode(), b"\\ud800", b"null", b'"@import"', b"object"]
SETTINGS = [{}] * 6 + [{"columns": "3,1,4"}, {"columns": "a,r,b"}, {"separator": " "}]
SETTINGS += [{"charset": "utf-16"}, {"format": "table"}]


@pytest.mark.filterwarnings("ignore::kg2rules.errors.Kg2RulesWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files(tmp_path, name):
    rng, path = random.Random(name), tmp_path / name
    path.write_text(SAMPLES[name])
    assert len(read_graph(path)) > 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 200))):
        data = SAMPLES[name].encode()
        if rng.random() < 0.03:
            data = gzip.compress(data, mtime=0)
        for _ in range(rng.randint(1, 5)):
            at, other = (rng.randint(0, len(data)) for _ in range(2))
            piece = rng.choice([b"", rng.choice(PIECES), data[other : other + rng.randint(1, 20)]])
            data = data[:at] + piece + data[at + rng.choice([0, 0, 1, 1, 5, 30]) :]
        path.write_bytes(data)
        with contextlib.suppress(Kg2RulesError):
            graph = read_graph(File(path, **rng.choice(SETTINGS)))
            assert all(graph.entities + graph.relations), data
