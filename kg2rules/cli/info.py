"""``kg2rules info``."""

from kg2rules.cli.console import JsonOption, note, show, show_json, show_table
from kg2rules.cli.inputs import GraphArgument, reads_graphs

TOP = 12  # rows of each table


@reads_graphs
def info(graphs: GraphArgument, json: JsonOption = False) -> None:
    """Show what was read from graph files."""
    from kg2rules.api.info import info
    from kg2rules.encoders.names import shorten
    from kg2rules.encoders.reading import read_graph

    graph = read_graph(graphs)
    found = info(graph)
    if not found["triples"]:
        note("Note: the input holds no triples.")
    if json:
        show_json(found)
        return
    sizes = ("triples", "entities", "relations", "classes", "literals", "blank_nodes")
    show(", ".join(f"{key.replace('_', ' ')}: {found[key]:,}" for key in sizes))

    def short(name: str) -> str:
        return shorten(name, graph.prefixes)

    kinds = {"relation": graph.edges, "class": graph.types, "property": graph.literals}
    names = {"relation": graph.relations, "class": graph.classes, "property": graph.properties}
    for kind, rows in kinds.items():
        table = []
        for name, count in list(found[f"by_{kind}"].items())[:TOP]:
            row = rows[(rows[:, 1] == names[kind].index(name)).argmax()]
            example = short(graph.entities[row[0]])
            if kind != "class":
                other = short((graph.entities if kind == "relation" else graph.values)[row[2]])
                example += f" -> {other if len(other) <= 60 else other[:57] + '...'}"
            table.append((short(name), f"{count:,}", example))
        if table:
            show()
            show_table((kind, "triples", "example"), table)
        if len(names[kind]) > TOP:
            show(f"and {len(names[kind]) - TOP:,} more; --json lists all")
    if graph.prefixes:
        show()
        show_table(("prefix", "namespace"), [(f"{p}:", n) for p, n in graph.prefixes.items()])
