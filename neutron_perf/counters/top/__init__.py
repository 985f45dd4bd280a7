"""What `top` works out from counters: rankings, changes, and the way on to a trace."""
