"""Our threads, forks, logging and shutdown in a server. No other code there handles these."""
