"""Budgets, growth assertions and baselines for regression tests."""
