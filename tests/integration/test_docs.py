"""Each command, option, configuration key, hook and event field is documented on its own page, and links resolve."""

import re
from argparse import ArgumentParser, _SubParsersAction
from typing import get_type_hints

import msgspec
import pytest

import arpwarden
from arpwarden.cli.parser import build_parser
from arpwarden.config.loader import ConfigSchema
from arpwarden.plugin.base import Hooks
from arpwarden.plugin.registry import PluginConfig, get_plugin_classes, list_installed_plugins
from tests.support.environment import ROOT

MARKDOWN_FILES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/examples/*/README.md")])
BUILT_IN_PLUGINS = [name for name, entry in list_installed_plugins().items() if entry.dist.name == "arpwarden"]
CORE_KINDS = list(arpwarden.list_kinds())  # before other tests register theirs
GLOBAL_OPTIONS = {"--help", "--verbose"}

# A page is named without its directory and extension.
PAGE_BY_ROLE = {
    "source": "replay",
    "extractor": "detection",
    "inspector": "detection",
    "detector": "training",
    "responder": "responders",
}
PAGE_BY_PLUGIN = {
    "live": "operations",
    "table": "training",
    "flows": "training",
    **dict.fromkeys(["arp_pin", "arp_probe", "arp_restore", "bridge_filter"], "pinning"),
}
PAGE_BY_CONFIG_KEY = {"health": "operations"}  # for the keys nested in it; the default is "configuration"
PAGE_BY_COMMAND = {  # the default is "operations"
    "replay": "replay",
    "pinning": "pinning",
    "plugins": "plugins",
    **dict.fromkeys(["features", "train", "evaluate", "simulate"], "training"),
}


def read_page(page):
    return (ROOT / "docs" / f"{page}.md").read_text()


def find_undocumented(names, page):
    text = read_page(page)
    return [name for name in names if f"`{name}`" not in text]


def list_keys(type_info):
    """Return the keys of every struct in a msgspec type, at any depth."""
    if isinstance(type_info, msgspec.inspect.StructType):
        return [key for field in type_info.fields for key in (field.encode_name, *list_keys(field.type))]
    if isinstance(type_info, msgspec.inspect.UnionType):
        return [key for member in type_info.types for key in list_keys(member)]
    if isinstance(type_info, msgspec.inspect.CollectionType):
        return list_keys(type_info.item_type)
    return []


def get_subcommands(parser: ArgumentParser):
    return next((action.choices for action in parser._actions if isinstance(action, _SubParsersAction)), {})


def list_options(parser: ArgumentParser):
    options = {option for action in parser._actions for option in action.option_strings if option.startswith("--")}
    return options.union(*map(list_options, get_subcommands(parser).values()))


def list_anchors(path):
    """Return the anchors of a Markdown file's headings, as GitHub derives them."""
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("record_type", [arpwarden.Event, arpwarden.Summary])
def test_event_fields_are_documented(record_type):
    assert find_undocumented(record_type.__struct_fields__, "events") == []


def test_incident_kinds_are_documented():
    plugin_classes = [cls for name in BUILT_IN_PLUGINS for cls in get_plugin_classes(name).values()]
    plugin_kinds = [kind for cls in plugin_classes for kind in getattr(cls, "kinds", ())]
    assert find_undocumented([kind.name for kind in (*CORE_KINDS, *plugin_kinds)], "events") == []


def test_hooks_are_documented():
    hooks = [name for name in vars(Hooks) if name.startswith("arpwarden_")]
    assert hooks
    assert find_undocumented(hooks, "plugins") == []


@pytest.mark.parametrize("field", msgspec.inspect.type_info(ConfigSchema).fields, ids=lambda field: field.name)
def test_configuration_key_is_documented(field):
    assert find_undocumented([field.encode_name], "configuration") == []
    assert find_undocumented(list_keys(field.type), PAGE_BY_CONFIG_KEY.get(field.name, "configuration")) == []


@pytest.mark.parametrize("name", BUILT_IN_PLUGINS)
def test_plugin_and_its_options_are_documented(name):
    for role, plugin_class in get_plugin_classes(name).items():
        options = get_type_hints(plugin_class)["options"].__struct_encode_fields__
        assert find_undocumented([name, *options], PAGE_BY_PLUGIN.get(name, PAGE_BY_ROLE[role])) == []


def test_options_of_every_responder_are_documented():
    assert find_undocumented(PluginConfig("responder", "arp_pin").options.__struct_fields__, "responders") == []


@pytest.mark.parametrize("command", get_subcommands(build_parser()))
def test_command_and_its_options_are_documented(command):
    text = read_page(PAGE_BY_COMMAND.get(command, "operations"))
    options = list_options(get_subcommands(build_parser())[command]) - GLOBAL_OPTIONS
    assert f"arpwarden {command}" in text
    assert options - set(re.findall(r"--[a-z-]+", text)) == set()


@pytest.mark.parametrize("path", MARKDOWN_FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_relative_links_resolve(path):
    for file_name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / file_name if file_name else path
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target), f"{target.name} has no such heading"


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_pages_named_in_source_files_exist():
    patterns = "agent/**/*.py", "plugins/**/*.py", "training/**/*.py", "integrations/**/*.*ml", "config/*.yaml"
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        for page in re.findall(r"\bdocs/[\w-]+\.md", path.read_text()):
            assert (ROOT / page).exists(), f"{path} refers to a page that does not exist"
