"""The current request, its spans and costs, and sampling."""
