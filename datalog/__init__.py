"""Datalog: syntax, rewrites, engines and the store. No torch."""
