"""Finds out what a runtime supports by running small models on it."""
