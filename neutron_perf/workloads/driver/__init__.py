"""What every workload is built from: its base classes, the client, and the store of traces."""
