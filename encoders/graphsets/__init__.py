"""Collections of labelled graphs, from files, from networkx, or cut out of a knowledge graph."""
