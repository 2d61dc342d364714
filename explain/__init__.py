"""Three explainers, each ending in facts for the store."""
