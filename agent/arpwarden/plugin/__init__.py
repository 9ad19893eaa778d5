"""The plugin system: base classes, discovery, validation, offline installation and scaffolding."""
