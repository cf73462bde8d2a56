"""The command line: a module a command, for parsing and printing only."""
