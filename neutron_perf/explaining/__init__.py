"""`explain`: from traces to facts, and from facts to ranked findings."""
