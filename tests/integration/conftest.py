from tests.support.plugins import plugin_directory as plugin_directory
from tests.support.plugins import run_isolated as run_isolated
