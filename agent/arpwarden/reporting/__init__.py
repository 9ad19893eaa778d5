"""Text, JSON and HTML reports. They know an incident kind only through the registry."""
