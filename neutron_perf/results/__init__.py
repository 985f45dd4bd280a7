"""What a run of a workload measured, and how its costs grow with size."""
