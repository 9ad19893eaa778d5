"""Replays capture files through the pipeline, one at a time or in parallel."""
