"""Implementations of `arpwarden train`, `evaluate`, `simulate` and `features`."""
