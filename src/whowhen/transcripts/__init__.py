"""Words and their speakers."""
