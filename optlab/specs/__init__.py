"""From what the user wrote to a value: read into calls, then bound to the signatures of the dialects."""
