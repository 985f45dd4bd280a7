"""Renderings for the terminal and the browser."""
