"""Writes the steps of a case as a standalone program."""
