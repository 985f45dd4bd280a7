"""One file for each kind of cause. Each sees only the facts."""
