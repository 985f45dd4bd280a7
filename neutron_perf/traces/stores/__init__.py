"""One file for each store that traces are fetched from."""
