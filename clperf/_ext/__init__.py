"""The compiled host loops; their sources are in ext/."""
