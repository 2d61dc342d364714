"""The HELP network: GNN layers, clustering and pooling of components."""
