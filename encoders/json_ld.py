"""JSON-LD, made ready for the RDF parser: within limits, and with no context to fetch."""

import io
import json
from collections.abc import Iterable
from typing import Any

from kg2rules.encoders.source import File
from kg2rules.encoders.text import MAX_NESTING, MB, read_chunks
from kg2rules.errors import InputError, LimitError

MAX_JSON = 512 * MB  # characters; the document is read whole
MAX_DEPENDENCIES = 500  # terms of a context through which others are defined


def local_json(file: File, chunks: Iterable[str]) -> str:
    """The document, with the supplied context in place of a remote or missing one."""
    supplied = None
    if file.context:
        supplied = _load_json(File(file.context), read_chunks(File(file.context)))
        supplied = supplied.get("@context", supplied) if isinstance(supplied, dict) else supplied

    def local(value: Any, depth: int, context: Any) -> Any:
        if depth > MAX_NESTING:
            raise LimitError(f"{file} is nested more than {MAX_NESTING} levels deep.")
        if isinstance(value, list):
            return [local(item, depth + 1, context) for item in value]
        if not isinstance(value, dict) or "@value" in value:
            return value
        value = {key: local(item, depth + 1, context) for key, item in value.items()}
        if "@context" in value:
            parts = [new for old in _listed(value["@context"]) for new in fetched(old, context)]
            value["@context"] = parts
        return value

    def fetched(part: Any, context: Any) -> list[Any]:
        if isinstance(part, dict) and len(_dependencies(part)) > MAX_DEPENDENCIES:
            raise LimitError(f"{file}: a context builds on over {MAX_DEPENDENCIES} of its terms.")
        address = part.get("@import") if isinstance(part, dict) else part
        if not isinstance(address, str):
            return [part]
        if context is None:
            raise InputError(
                f"{file} refers to the context {address[:200]}, and nothing is fetched. Download "
                "it and give --context FILE, or paste it into the file in place of its address."
            )
        own = [{k: v for k, v in part.items() if k != "@import"}] if part is not address else []
        return [*context, *own]

    document = _load_json(file, chunks)
    if supplied is not None:
        supplied = local({"@context": supplied}, 0, None)["@context"]
        if isinstance(document, list):
            document = {"@graph": document}
        if isinstance(document, dict):
            document.setdefault("@context", supplied)
    return json.dumps(local(document, 0, supplied))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _load_json(file: File, chunks: Iterable[str]) -> Any:
    text = io.StringIO()
    for chunk in chunks:
        if text.tell() + text.write(chunk) > MAX_JSON:
            raise LimitError(f"{file} is over {MAX_JSON // MB} MB. Convert it to N-Triples.")
    try:
        return json.loads(text.getvalue())
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise LimitError(f"{file} is nested more than {MAX_NESTING} levels deep.") from None
    except ValueError:
        raise LimitError(f"{file} has a number with thousands of digits.") from None


def _dependencies(context: dict[str, Any]) -> set[str]:
    """The terms that definitions refer to. The parser follows such chains by recursion."""
    return {
        text.partition(":")[0]
        for term, definition in context.items()
        for text in [term, *(definition.values() if isinstance(definition, dict) else [definition])]
        if isinstance(text, str) and text.partition(":")[0] != term
    } & context.keys()
