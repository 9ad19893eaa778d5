"""Network simulation, model training and export. Requires the extra `train`."""
