"""A result as tables, sections and documents."""
