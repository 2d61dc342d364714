"""The monotonic GNN."""
