"""Simulation and training for the models of the `hosts` extractor, which detect scans and floods."""
