"""Datalog rules that say what a monotonic GNN does."""
