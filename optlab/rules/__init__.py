"""One file per algorithm. A rule is plain NumPy, and names no framework and no engine."""
