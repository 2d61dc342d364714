"""The TU format (Morris et al. 2020): a folder or zip of NAME_A.txt and its sibling files."""

import io
import lzma
import re
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from kg2rules.encoders.graph import Ids
from kg2rules.encoders.graphsets.graphset import GraphSet, distinct_edges
from kg2rules.encoders.objects import UNNAMED_RELATION
from kg2rules.encoders.text import FREE_SIZE, MAX_EXPANSION, MB
from kg2rules.errors import InputError, Kg2RulesWarning, LimitError
from kg2rules.files import PathLike

MAX_FILE = 1024 * MB  # unpacked from a zip

_LEGEND = re.compile(r"(Node|Edge|Class) labels were converted[^\n]*((?:\s|Component 0:|-?\d.*)*)")


def read_tu(path: PathLike) -> GraphSet:
    """Graphs are named by their numbers, and the third node of graph 7 is ``7/3``."""
    try:
        if Path(path).is_dir():
            return _Files(path, None).graphs()
        with zipfile.ZipFile(path) as archive:
            return _Files(path, archive).graphs()
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise InputError(f"Cannot unpack {path}: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


class _Files:
    def __init__(self, path: PathLike, archive: zipfile.ZipFile | None) -> None:
        self.path, self.archive = Path(path), archive
        if archive:
            names = archive.namelist()
        else:
            found = [*self.path.glob("*"), *self.path.glob("*/*")]
            names = [file.relative_to(path).as_posix() for file in found]
        self.names = sorted(name for name in names if not Path(name).name.startswith("."))
        stems = [name.removesuffix("A.txt") for name in self.names if name.endswith("_A.txt")]
        if len(stems) != 1:
            count = f"{len(stems)} collections" if stems else "no file NAME_A.txt"
            raise InputError(f"{path} holds {count}. Name a folder or zip with one in TU format.")
        self.stem = stems[0]

    def graphs(self) -> GraphSet:
        owners, pairs = self._numbers("graph_indicator")[:, 0], self._numbers("A") - 1
        if not len(owners) or owners.min() < 1 or owners.max() > 2 * len(owners):
            raise self._fault("graph_indicator", "it must give each node's graph, counted from 1")
        if not len(pairs):
            pairs = pairs.reshape(0, 2)
        if pairs.shape[1] != 2:
            raise self._fault("A", "each line must hold two node numbers with a comma between")
        self._check_edges((pairs < 0) | (pairs >= len(owners)), f"nodes are 1 to {len(owners):,}")
        self._check_edges(owners[pairs] != owners[pairs[:, :1]], "its ends are in different graphs")
        for part in ("node_attributes", "edge_attributes"):
            if f"{self.stem}{part}.txt" in self.names:
                message = f"{self.stem}{part}.txt is not used: concepts are built from labels."
                warnings.warn(message, Kg2RulesWarning, stacklevel=2)
        kinds, node_kinds = self._labels("node_labels", "Node", len(owners))
        relations, edge_kinds = self._labels("edge_labels", "Edge", len(pairs))
        classes, labels = self._labels("graph_labels", "Class", owners.max())

        order = np.argsort(owners, kind="stable")
        numbers, starts, graphs = np.unique(owners[order], return_index=True, return_inverse=True)
        places = np.arange(len(order)) - starts[graphs] + 1
        edges = np.insert(np.argsort(order)[pairs], 1, edge_kinds, axis=1)
        return GraphSet(
            list(map(str, numbers.tolist())),
            [", ".join(classes[i]) or None for i in labels[numbers - 1].tolist()],
            graphs,
            list(map("{}/{}".format, owners[order].tolist(), places.tolist())),
            node_kinds[order],
            kinds,
            distinct_edges(edges, directed=False),
            [", ".join(relation) or UNNAMED_RELATION for relation in relations],
            directed=False,
            skipped=[f"{n}: no nodes" for n in np.setdiff1d(np.arange(1, owners.max()), numbers)],
        )

    def _labels(self, part: str, subject: str, count: int) -> tuple[list[tuple[str, ...]], Ids]:
        """The distinct rows of an optional file by name, and the position of each row in them."""
        if f"{self.stem}{part}.txt" not in self.names or not count:
            return [()], np.zeros(count, np.int64)
        rows = self._numbers(part)
        if len(rows) != count:
            raise self._fault(part, f"it has {len(rows):,} lines, where {count:,} are expected")
        distinct, positions = np.unique(rows, axis=0, return_inverse=True)
        legend, word = self._legend(subject), "" if subject == "Class" else "type "

        def name(column: int, value: int) -> str:
            if column:
                return f"{word}{value} in column {column + 1}"
            text = legend.get(value, str(value))
            return word + text if text.lstrip("-").isdigit() else text

        return [tuple(name(*cell) for cell in enumerate(r)) for r in distinct.tolist()], positions

    def _legend(self, subject: str) -> dict[int, str]:
        """What the numbers stand for, if a readme says so in the usual words."""
        for name in self.names:
            if name.lower().endswith("readme.txt") and Path(name).parent == Path(self.stem).parent:
                with self._open(name) as file:
                    maps = dict(_LEGEND.findall(file.read(MB).decode(errors="replace")))
                pairs = re.findall(
                    r"(?m)^[ \t]*(-?\d{1,18})[ \t]+(\S[^\0\r\n]*)", maps.get(subject, "")
                )
                if pairs and len({text.strip() for _, text in pairs}) == len(pairs):
                    return {int(number): text.strip() for number, text in pairs}
        return {}

    def _numbers(self, part: str) -> Ids:
        name = f"{self.stem}{part}.txt"
        if name not in self.names:
            raise InputError(f"{self.path} lacks {name}, which the TU format requires.")
        with self._open(name) as file, warnings.catch_warnings(action="ignore"):  # of no lines
            lines = filter(str.strip, io.TextIOWrapper(file, "utf-8-sig"))
            try:
                return np.loadtxt(lines, np.int64, delimiter=",", ndmin=2)
            except ValueError as error:
                reason = f"expected whole numbers with commas between them, as UTF-8 ({error})"
                raise self._fault(part, reason[:300]) from None

    def _open(self, name: str) -> IO[bytes]:
        if not self.archive:
            return open(self.path / name, "rb")
        limit = min(MAX_FILE, max(FREE_SIZE, MAX_EXPANSION * self.path.stat().st_size))
        if self.archive.getinfo(name).file_size > limit:
            raise LimitError(
                f"{name} in {self.path} unpacks to over {limit // MB:,} MB. If that is right, "
                "unpack it first."
            )
        return self.archive.open(name)

    def _check_edges(self, wrong: np.ndarray, reason: str) -> None:
        if wrong.any():
            raise self._fault("A", f"edge {wrong.any(axis=1).argmax() + 1:,} is wrong: {reason}")

    def _fault(self, part: str, reason: str) -> InputError:
        return InputError(f"{self.stem}{part}.txt in {self.path}: {reason}.")
