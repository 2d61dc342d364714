"""Knowledge graph completion with monotonic GNNs, explained by Datalog rules."""
