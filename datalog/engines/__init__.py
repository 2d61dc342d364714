"""Engines that evaluate a program over facts."""
