"""Plain data: formats, geometry, case IDs, work and results."""
