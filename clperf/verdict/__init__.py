"""Pure functions of results: statistics, policy, evaluation and merging."""
