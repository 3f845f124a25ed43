"""Generates the valid random programs of `sequence.*`."""
