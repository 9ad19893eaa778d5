"""Delivery of events to responders, and the life cycle of actions."""
