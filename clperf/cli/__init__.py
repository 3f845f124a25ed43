"""The command line. Each command is a module, loaded only when it is asked for."""
