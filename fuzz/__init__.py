"""Coverage-guided fuzzing of every input that arpwarden parses."""

import pkgutil

from fuzz import targets

TARGET_NAMES = [module.name for module in pkgutil.iter_modules(targets.__path__)]
