"""Printers of programs for other systems."""
