"""Conformance to the W3C suites, and the time and memory that reading takes."""

import multiprocessing
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Results, Row, arguments, stopwatch, write_table
from kg2rules.encoders.objects import to_rdflib
from kg2rules.encoders.reading import read_graph
from kg2rules.encoders.source import File
from kg2rules.errors import InputError

PAGE = "your-own-graph.md"
SUITES = {"Turtle": "rdf-turtle", "N-Triples": "rdf-n-triples"}
MANIFEST = "http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#"
# Triples, extension and the readers that are timed.
CASES = [
    (100_000, "nt", ["kg2rules", "rdflib"]),
    (100_000, "ttl", ["kg2rules", "rdflib"]),
    (1_000_000, "nt", ["kg2rules", "rdflib"]),
    (10_000_000, "nt", ["kg2rules"]),
    *((size, "tsv", ["kg2rules"]) for size in (100_000, 1_000_000, 10_000_000)),
]


def conformance(folder: Path) -> Row:
    """Run the tests of a suite. rdflib reads the manifest, and tells if graphs are isomorphic."""
    import rdflib
    from rdflib.compare import isomorphic

    def read(path: Path) -> rdflib.Graph:
        graph = read_graph(File(path, base=f"{base}{path.name}"))
        return to_rdflib(graph.triples(), literals=graph.literal_triples())

    rdflib.NORMALIZE_LITERALS = False
    mf, manifest = rdflib.Namespace(MANIFEST), rdflib.Graph().parse(folder / "manifest.ttl")
    base = next(manifest.objects(None, mf.assumedTestBase), "http://example.org/")
    kinds, failed = Counter[str](), []
    for test in manifest.items(next(manifest.objects(None, mf.entries))):
        kind = manifest.value(test, rdflib.RDF.type).partition("#")[2]
        action, result = (manifest.value(test, link) for link in (mf.action, mf.result))
        path = folder / Path(action).name
        if not path.exists():
            raise FileNotFoundError(path)
        try:
            graph = read(path)
        except InputError:
            passed = "Negative" in kind
        else:
            passed = "Negative" not in kind
            if result:
                passed = isomorphic(graph, read(folder / Path(result).name))
        kinds[kind] += 1
        failed += [] if passed else [path.name]
    return {"tests": kinds.total(), "kinds": dict(kinds), "failed": failed}


def hub_lines(size: int, extension: str, seed: int = 0) -> Iterator[str]:
    """Random edges over size / 10 entities and 50 relations; objects follow a power law.

    In RDF, every tenth object is a literal.
    """
    rng, entities = np.random.default_rng(seed), size // 10
    name = {"nt": "<http://example.org/{}>", "ttl": "ex:{}", "tsv": "{}"}[extension]
    entity, relation = name.format("entity%d"), name.format("relation%d")
    edge = value = f"{entity}\t{relation}\t{entity}\n"
    if extension != "tsv":
        edge, value = f"{entity} {relation} {entity} .\n", f'{entity} {relation} "text %d" .\n'
    if extension == "ttl":
        yield "@prefix ex: <http://example.org/> .\n"
    for _ in range(size // 10_000):
        hubs = (entities * rng.random(10_000) ** 5).astype(int)
        columns = rng.integers(entities, size=10_000), rng.integers(50, size=10_000), hubs
        for i, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            yield (edge if i % 10 else value) % row


def speed(size: int, extension: str, readers: list[str]) -> Row:
    """Read one generated file with each reader, each in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"graph.{extension}"
        with path.open("w") as stream:
            stream.writelines(hub_lines(size, extension))
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            return {reader: pool.apply(_read, (reader, path)) for reader in readers}


def _read(reader: str, path: Path) -> Row:
    read = read_graph
    if reader == "rdflib":
        import rdflib

        read = rdflib.Graph().parse
    with stopwatch() as row:
        graph = read(path)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return {**row, "triples": len(graph), "megabytes": int(peak) // 1024}


def main() -> None:
    options = arguments(__doc__).parse_args()
    results = Results("reading", options)
    for suite, folder in SUITES.items():
        results.measure(suite, conformance, options.data / "w3c" / folder)
    for size, extension, readers in CASES:
        results.measure(f"{size}.{extension}", speed, size, extension, readers)

    rows = results.rows
    passed = [
        (suite, rows[suite]["tests"], rows[suite]["tests"] - len(rows[suite]["failed"]))
        for suite in SUITES
        if suite in rows
    ]
    write_table(PAGE, "w3c", ["W3C suite", "Tests", "Passed"], passed)
    table = []
    for size, extension, _ in CASES:
        if row := rows.get(f"{size}.{extension}"):
            ours, peer = row["kg2rules"], row.get("rdflib")
            table.append([f".{extension}", f"{size:,}", *_cost(ours), *_cost(peer)])
            table[-1].append(f"{peer['cpu_seconds'] / ours['cpu_seconds']:.0f}x" if peer else "")
    header = ["File", "Triples", "CPU s", "MB", "rdflib CPU s", "rdflib MB", "Speed-up"]
    write_table(PAGE, "reading", header, table)


def _cost(row: Row | None) -> list[str]:
    return [f"{row['cpu_seconds']:.2f}", f"{row['megabytes']:,}"] if row else ["", ""]


if __name__ == "__main__":
    main()
