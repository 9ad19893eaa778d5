"""Configuration files, the inventory and exceptions."""
