"""Molecules from a table with a column of SMILES."""

from dataclasses import replace
from typing import Any

from kg2rules.encoders.graphsets.graphset import GraphSet, Member, distinct_names
from kg2rules.encoders.graphsets.labels import Labelling
from kg2rules.encoders.tables import Table, filled_width, read_table
from kg2rules.errors import InputError
from kg2rules.files import PathLike

MAX_LENGTH = 5000  # characters in one SMILES

_WORDS = ("smiles", "canonical_smiles", "isomeric_smiles", "smiles_string", "mol")
_NAME_WORDS = ("name", "id", "mol_id", "compound_id")


def open_molecules(path: PathLike) -> Table | None:
    """The table, if a header names a column of SMILES. A triple may hold that word too."""
    table = read_table(path, lambda cells: _smiles_column(cells) is not None)
    if not table.header:
        return None
    start, width = table.header[0], filled_width(table.header[1])
    above = sum(line < start and filled_width(cells) >= width > 1 for line, cells in table.sample)
    mentions = sum(_smiles_column(cells) is not None for _, cells in table.sample)
    return table if above < 2 and mentions == 1 else None


def read_molecules(table: Table, labelling: Labelling) -> GraphSet:
    """Atoms are nodes, tagged by element and charge. Hydrogens on carbon are left implicit."""
    try:
        from rdkit import Chem, rdBase
    except ImportError:
        raise InputError("Reading SMILES needs RDKit: pip install rdkit.") from None
    assert table.header
    header, rows = table.header[1], list(table.rows)
    columns = {
        name: [(cells[i] or None) if i < len(cells) else None for _, cells in rows]
        for i, name in enumerate(header)
        if name
    }
    texts = columns.pop(_smiles_column(header) or "")
    labels = labelling.choose(columns, len(rows))[1]
    names = distinct_names(
        *(columns[c] for c in columns if c.lower() in _NAME_WORDS), size=len(rows)
    )
    options: Any = Chem.SmilesParserParams()
    options.parseName = False
    members, skipped = [], []
    with rdBase.BlockLogs():
        for (line, cells), text, name, label in zip(rows, texts, names, labels, strict=True):
            if filled_width(cells) > len(header):
                skipped.append(f"line {line}: more cells than the header has")
            elif not text or len(text) > MAX_LENGTH:
                skipped.append(f"line {line}: {'too long a' if text else 'no'} SMILES")
            elif not text.isascii() or (molecule := Chem.MolFromSmiles(text, options)) is None:
                skipped.append(f"line {line}: not a valid SMILES: {text[:80]}")
            else:
                polar = [atom.GetIdx() for atom in molecule.GetAtoms() if atom.GetSymbol() != "C"]
                whole = Chem.AddHs(molecule, onlyOnAtoms=polar) if polar else molecule
                members.append(_member(name, label, whole))
    graphs = GraphSet.of(members, directed=False)
    return replace(graphs, skipped=skipped + graphs.skipped)


def _smiles_column(cells: list[str]) -> str | None:
    words = {cell.lower().replace(" ", "_"): cell for cell in cells}
    return next((words[word] for word in _WORDS if word in words), None)


def _member(name: str, label: str | None, molecule: Any) -> Member:
    nodes = {}
    for number, atom in enumerate(molecule.GetAtoms(), 1):
        charge = [f"{atom.GetFormalCharge():+}"] if atom.GetFormalCharge() else []
        nodes[f"{name}/{number}"] = (atom.GetSymbol(), *charge)
    atoms = list(nodes)
    edges = [
        (
            atoms[bond.GetBeginAtomIdx()],
            str(bond.GetBondType()).lower(),
            atoms[bond.GetEndAtomIdx()],
        )
        for bond in molecule.GetBonds()
    ]
    return Member(name, label, nodes, edges)
