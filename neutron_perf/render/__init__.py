"""Text, tables, charts and pages. It knows no feature."""
