"""Pure functions from traces to profiles, findings, fits and comparisons."""
