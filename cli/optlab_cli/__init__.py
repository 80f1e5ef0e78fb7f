"""The `optlab` command. Each command parses its options, calls the public API and prints."""
