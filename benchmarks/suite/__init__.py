"""The asv suite. docs/asv.md describes it."""
