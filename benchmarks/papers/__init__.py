"""`make papers`: repeats both papers' experiments, under their protocols and leak-free, for docs/papers.md."""
