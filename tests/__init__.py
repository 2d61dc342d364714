"""Tests of behaviour against independent answers."""
