"""Pictures as plain values (`charts`), drawn in the terminal (`terminal`) or with matplotlib (`figures`)."""
