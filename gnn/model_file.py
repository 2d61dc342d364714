"""The model file: safetensors, with everything else as JSON in its metadata. Never pickle."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from kg2rules.errors import InputError
from kg2rules.files import PathLike, replacing

FORMAT_VERSION = 1
_MALFORMED = (LookupError, ValueError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class ModelFile:
    """The contents of a model file of any kind."""

    kind: str  # "mgnn", "rgcn" or "help"
    tensors: Mapping[str, np.ndarray]
    metadata: Mapping[str, Any]

    def to_bytes(self) -> bytes:
        """The file. Equal models give equal bytes."""
        header = {"format_version": FORMAT_VERSION, "kind": self.kind, **self.metadata}
        tensors = {name: np.ascontiguousarray(value) for name, value in self.tensors.items()}
        return save(tensors, {"kg2rules": json.dumps(header, sort_keys=True)})

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the file."""
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def write(self, path: PathLike) -> None:
        """Replace ``path`` with the file, whole or not at all."""
        with replacing(path) as temporary:
            temporary.write_bytes(self.to_bytes())


@contextmanager
def reading(path: PathLike) -> Iterator[ModelFile]:
    """Open a model file. Whatever the block finds missing or malformed is reported as damage."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name the .safetensors file in it.")
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. `kg2rules train` makes one.")
    try:
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})["kg2rules"])
            version = header.pop("format_version")
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}. Upgrade kg2rules.")
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        yield ModelFile(header.pop("kind"), tensors, header)
    except (SafetensorError, OSError, *_MALFORMED) as error:
        reasons = {KeyError: f"no {error}", SafetensorError: "it is no whole safetensors file"}
        reason = reasons.get(type(error), error)
        raise InputError(f"{path} is damaged or not a kg2rules model ({reason}).") from error
