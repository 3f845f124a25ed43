"""Discovery, memory and commands. The only place that talks to drivers; only workers import it."""
