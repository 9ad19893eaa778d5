"""The HTML report: one file that loads nothing and runs no script."""
