"""A concept model: the network, the names of its concepts, and its class program."""

from dataclasses import asdict, dataclass

from kg2rules.errors import InputError
from kg2rules.explain.concepts.program import ClassProgram
from kg2rules.files import PathLike
from kg2rules.gnn.help.model import KIND, Help
from kg2rules.gnn.model_file import ModelFile, reading


@dataclass(frozen=True, eq=False, repr=False)
class ConceptModel:
    """It gives a graph the same class and concept ids whatever other graphs it is given with."""

    network: Help
    names: dict[int, str]  # by concept id
    program: ClassProgram
    label: str | None  # if it learned from neighbourhoods, the property that gave their classes

    def __repr__(self) -> str:
        return (
            f"<ConceptModel of {len(self.names)} concepts and {len(self.network.classes)} classes>"
        )

    def save(self, path: PathLike) -> None:
        """Write one ``.safetensors`` file."""
        file = self.network.to_file()
        own = {"concepts": self.names, "program": asdict(self.program), "label": self.label}
        ModelFile(file.kind, file.tensors, {**file.metadata, **own}).write(path)

    @classmethod
    def load(cls, path: PathLike) -> "ConceptModel":
        """Read and validate a saved model."""
        with reading(path) as file:
            if file.kind != KIND:
                raise InputError(
                    f"{path} predicts links. For concepts around its predictions, first "
                    f"`kg2rules run --model {path}`, then give that run's store as --store."
                )
            network, saved = Help.from_file(file), file.metadata
            names = {int(concept): name for concept, name in saved["concepts"].items()}
            if not all(isinstance(text, str) for text in [*names.values(), saved["label"] or ""]):
                raise ValueError("invalid name")
            sizes = network.architecture.concepts, len(network.classes)
            return cls(
                network, names, ClassProgram.from_json(saved["program"], *sizes), saved["label"]
            )
