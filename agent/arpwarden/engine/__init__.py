"""The detection pipeline and the life cycle of incidents."""
