"""The views of `top`: sections of text, the page, JSON and the live view."""
