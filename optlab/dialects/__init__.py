"""One package per framework: its names, argument order and defaults, mapped onto rules and curves."""
