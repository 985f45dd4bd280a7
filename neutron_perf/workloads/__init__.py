"""One folder for each workload, between the driver and the runner.

The runner finds a workload and starts it. A workload uses only the driver, never another workload.
"""
