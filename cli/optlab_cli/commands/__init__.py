"""A module per command, which defines `command`. A package is a group of commands."""
