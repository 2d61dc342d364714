"""HELP: hierarchical concepts, as facts."""
