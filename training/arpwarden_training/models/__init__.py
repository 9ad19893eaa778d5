"""Model fitting and export."""
