"""Validates a plugin at load time, for errors that would otherwise appear only at the first attack, or never."""

import re
from difflib import get_close_matches
from inspect import getattr_static, getmodule, getsource, isasyncgenfunction, iscoroutinefunction, isfunction, signature
from pathlib import Path
from traceback import extract_tb
from typing import Any, get_type_hints

import pluggy

from arpwarden.errors import InputError, suggest_spelling
from arpwarden.plugin.base import (
    API_VERSION,
    Actor,
    Detector,
    Extractor,
    Hooks,
    Inspector,
    Options,
    Plugin,
    Responder,
    Source,
)

ROLES: dict[str, tuple[type[Plugin], ...]] = {
    "source": (Source,),
    "extractor": (Extractor,),
    "detector": (Detector,),
    "inspector": (Inspector,),
    "responder": (Responder, Actor),
}
HOOKS = {f"arpwarden_{role}": role for role in ROLES}
LOADER_FILES = rf"^<|/importlib/|^{re.escape(str(Path(__file__).parents[1]))}/"


def collect_plugin_classes(module: object) -> dict[str, type[Plugin]]:
    """Call the hooks of `module`, and return the validated classes by role."""
    if (api_version := getattr(module, "ARPWARDEN_API", 1)) != API_VERSION:
        raise InputError(f"it is written for plugin API {api_version!r}, but this arpwarden has API {API_VERSION}")
    manager = pluggy.PluginManager("arpwarden")
    manager.add_hookspecs(Hooks)
    for name in dir(module):
        if (hook_options := manager.parse_hookimpl_opts(module, name)) is None:
            continue
        if (hook := hook_options.get("specname") or name) not in HOOKS:
            raise InputError(f"there is no hook '{hook}'; {suggest_spelling(hook, HOOKS)}")
        if signature(getattr(module, name)).parameters:
            raise InputError(f"the hook {hook}() must take no arguments")
    manager.register(module)
    classes = {role: cls for hook, role in HOOKS.items() for cls in getattr(manager.hook, hook)()}
    if not classes:
        raise InputError("it has no function marked with @hookimpl that returns a class")
    for role, cls in classes.items():
        if not (base := next((base for base in ROLES[role] if base in getattr(cls, "__mro__", ())), None)):
            raise InputError(f"arpwarden_{role}() must return a subclass of arpwarden.{role.title()}")
        _validate_class(cls, base)
    return classes


def list_unset_attributes(plugin: Plugin) -> list[str]:
    """Return the required attributes, such as a detector's threshold, that `plugin` has not set."""
    declared = (name for base in (Extractor, Detector) if isinstance(plugin, base) for name in base.__annotations__)
    return [name for name in declared if not hasattr(plugin, name)]


def format_exception(error: BaseException) -> str:
    """Format `error` in one line, with the plugin's file and line number."""
    if isinstance(error, InputError):
        return str(error)
    frames = [frame for frame in extract_tb(error.__traceback__) if not re.search(LOADER_FILES, frame.filename)]
    location = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{location}"


def _validate_class(cls: Any, base: type[Plugin]) -> None:
    methods = {name: value for name, value in vars(base).items() if isfunction(value) and not name.startswith("_")}
    inherited = [name for name, method in methods.items() if getattr(cls, name) is method]
    for name, implementation in vars(cls).items():
        intended = (
            isfunction(implementation) and name not in methods and get_close_matches(name, inherited, n=1, cutoff=0.75)
        )
        if intended and f".{name}" not in getsource(getmodule(cls) or cls):
            raise InputError(f"nothing calls {cls.__name__}.{name}; did you mean '{intended[0]}'?")
    if missing := sorted(getattr(cls, "__abstractmethods__", ())):
        raise InputError(f"{cls.__name__} must implement {', '.join(missing)}")
    for name, method in (methods | {"__init__": Plugin.__init__}).items():
        implementation = getattr(cls, name)
        if implementation is method:
            continue
        parameters = list(signature(method).parameters)
        if iscoroutinefunction(implementation) or isasyncgenfunction(implementation):
            raise InputError(f"{cls.__name__}.{name} must not be async")
        takes_self = isfunction(getattr_static(cls, name))  # false for a static or class method
        try:
            signature(implementation).bind(*(parameters if takes_self else parameters[1:]))
        except TypeError:
            raise InputError(f"{cls.__name__}.{name} must take ({', '.join(parameters)})") from None
    if base is Inspector and not cls.kinds and "kinds" not in vars(cls):  # it may declare that it raises none
        raise InputError(f"{cls.__name__}.kinds must list the incident kinds that it raises")
    if Options not in getattr(get_type_hints(cls)["options"], "__mro__", ()):
        raise InputError(f"{cls.__name__}.options must be annotated with a subclass of arpwarden.Options")
