"""Supervises workers from outside them. It loads no driver."""
