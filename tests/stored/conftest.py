# The tests in the stored plugins are run by test_plugin_scaffold.py, in a copy.
collect_ignore_glob = ["*"]
