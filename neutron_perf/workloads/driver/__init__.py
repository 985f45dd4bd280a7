"""What every workload is built from: its base classes, its clean-up, and the store of traces."""
