"""Loading, auditing and splitting of labelled data."""
