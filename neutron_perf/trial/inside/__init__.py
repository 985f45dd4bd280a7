"""Code that runs in the Neutron on trial."""

# The path of the URL that starts and ends a step. It is random, as the answers hold data.
CONTROL_VARIABLE = "NEUTRON_PERF_TRIAL_CONTROL"
# A JSON file that gives, for each source file to watch, the file of its marks.
WATCHED_VARIABLE = "NEUTRON_PERF_TRIAL_WATCHED"
# An id starts with this plus the number of the step that made it, and then its own number there.
FIRST_STEP = 0xA000
MAX_STEPS = 0x10000 - FIRST_STEP
