"""One self-contained HTML page, built from a store alone."""
