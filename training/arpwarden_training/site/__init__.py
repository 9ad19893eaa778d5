"""Site training: a site's benign captures with injected attacks, combined with simulated networks."""
