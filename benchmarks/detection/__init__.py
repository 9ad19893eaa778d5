"""Detection accuracy on simulated networks."""
