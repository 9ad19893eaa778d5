"""Fuzz targets. Each module defines:

- `build_seeds(directory)`, which returns valid inputs;
- `run_input(data, directory)`, which may raise only `InputError`;
- optionally `mutate_input(data, max_size, seed)`, a structure-aware mutator that returns None to use atheris's own.

`directory` is for temporary files.
"""
