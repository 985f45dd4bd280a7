"""A comparison for the terminal, the browser and CI."""
