"""The built-in inspectors. Each one with an entry point is on by default."""
