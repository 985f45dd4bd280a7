"""The views of `top`: sections for the terminal and the page, charts, JSON and the live view."""
