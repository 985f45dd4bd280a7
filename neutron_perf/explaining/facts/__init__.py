"""What a request did: its loops, reads and waits."""
