"""PaGE-Link: paths that explain a predicted link."""
