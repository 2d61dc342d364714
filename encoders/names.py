"""Short forms of names: for display, and in arguments."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

from kg2rules.errors import InputError

Prefixes = Mapping[str, str]  # prefix -> namespace

WELL_KNOWN = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "dcterms": "http://purl.org/dc/terms/",
    "wd": "http://www.wikidata.org/entity/",
    "wdt": "http://www.wikidata.org/prop/direct/",
    "dbo": "http://dbpedia.org/ontology/",
    "dbr": "http://dbpedia.org/resource/",
}
MAX_INVENTED = 30  # prefixes

_NAMESPACE = re.compile(r"(?:https?|file)://[^\s<>\"]*[/#](?=[^/#]+\Z)")
_LITERAL = re.compile(r'("(?:[^"\\]|\\.)*+")(?:@([\w-]+)|\^\^<([^<>]*)>)?', re.DOTALL)
_GENERIC = {"www", "ontology", "resource", "vocab", "core", "ns", "id", "owl", "rdf", "terms"}
_CANDIDATES = 2000  # names that are compared closely with a misspelt one


def is_iri(name: str) -> bool:
    """Whether the name is an absolute IRI."""
    return bool(re.fullmatch(r'[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20<>"{}|\\^`]*', name))


def parse_literal(term: str) -> tuple[str, str | None, str | None] | None:
    """The text, language and datatype of a literal as N-Triples writes it; None for other terms."""
    match = _LITERAL.fullmatch(term)
    try:
        return (json.loads(match[1], strict=False), match[2], match[3]) if match else None
    except ValueError:
        return None


def local_name(name: str) -> str:
    """The part of an IRI after its namespace. Other names stay whole."""
    match = _NAMESPACE.match(name)
    return name[match.end() :] if match else name


def shorten(name: str, prefixes: Prefixes) -> str:
    """``ex:a`` for ``http://example.org/a``, by the longest namespace; also in a datatype."""
    if ":" not in name:
        return name
    if name.endswith(">") and (match := _LITERAL.fullmatch(name)) and match[3]:
        datatype = shorten(match[3], prefixes)
        return name if datatype == match[3] else f"{match[1]}^^{datatype}"
    fitting = [
        (-len(namespace), prefix)
        for prefix, namespace in {**WELL_KNOWN, **prefixes}.items()
        if name.startswith(namespace) and name != namespace
    ]
    if not fitting:
        return name
    length, prefix = min(fitting)
    return f"{prefix}:{name[-length:]}"


def expand(name: str, prefixes: Prefixes) -> str:
    """The inverse of ``shorten``. It also takes the brackets off ``<iri>``."""
    if name.startswith("<") and name.endswith(">") and is_iri(name[1:-1]):
        return name[1:-1]
    text, marker, datatype = name.rpartition('"^^')
    if marker and name.startswith('"'):
        return f"{text}{marker}<{expand(datatype, prefixes)}>"
    prefix, colon, rest = name.partition(":")
    namespace = prefixes.get(prefix, WELL_KNOWN.get(prefix))
    return namespace + rest if colon and namespace and not rest.startswith("//") else name


def resolve(name: str, known: Collection[str], prefixes: Prefixes, kind: str = "name") -> str:
    """The known name that a user means: in full, with a prefix, or by a unique local name.

    ``kind`` is the word for it in the error, such as "entity" or "relation".
    """
    for candidate in (name, expand(name, prefixes)):
        if candidate in known:
            return candidate
    wanted = unicodedata.normalize("NFC", name)
    matches = sorted(k for k in known if unicodedata.normalize("NFC", local_name(k)) == wanted)
    if len(matches) == 1:
        return matches[0]
    if matches:
        options = " or ".join(shorten(match, prefixes) for match in matches[:5])
        raise InputError(f"The {kind} {name} could be {options}. Say which.")
    raise InputError(f"Unknown {kind} {name}.{_suggestion(name, known, prefixes)}")


def _suggestion(name: str, known: Iterable[str], prefixes: Prefixes) -> str:
    """Compare local names, since a shared namespace makes all IRIs look alike."""
    wanted = local_name(expand(name, prefixes)).casefold()[:200]
    pairs = {wanted[i : i + 2] for i in range(len(wanted) - 1)}
    by_local = {local_name(k).casefold(): k for k in known}
    ranked = sorted(
        by_local, key=lambda k: (-sum(map(k.__contains__, pairs)), abs(len(k) - len(wanted)), k)
    )
    best = get_close_matches(wanted, ranked[:_CANDIDATES], n=1, cutoff=0.5)
    return f" Did you mean {shorten(by_local[best[0]], prefixes)}?" if best else ""


def complete_prefixes(declared: Prefixes, names: Iterable[str]) -> dict[str, str]:
    """The declared prefixes, and new ones for the commonest namespaces that have none."""
    prefixes = dict(declared)
    counts = Counter(match[0] for name in names if (match := _NAMESPACE.match(name)))
    covered = (*declared.values(), *WELL_KNOWN.values())
    uncovered = [namespace for namespace in counts if not namespace.startswith(covered)]
    for namespace in sorted(uncovered, key=lambda n: (-counts[n], n))[:MAX_INVENTED]:
        host, _, path = namespace.partition("://")[2].lower().partition("/")
        words = [*reversed(re.split("[/#]", path)), *host.split(".")]
        words = [w for w in words if re.fullmatch("[a-z][a-z0-9_-]{1,23}", w) and w not in _GENERIC]
        prefix = stem = words[0] if words else "ns"
        number = 1
        while prefix in prefixes or prefix in WELL_KNOWN:
            prefix = f"{stem}{(number := number + 1)}"
        prefixes[prefix] = namespace
    return prefixes
