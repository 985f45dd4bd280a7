"""What each uWSGI worker loads: Neutron's own application, on the lab's configuration."""

import importlib
import os
import sys
from pathlib import Path

from neutron_perf.lab.inside import config_arguments, steady

sys.argv = ["neutron-api", *config_arguments()]
steady.keep_agent_versions()
application = importlib.import_module("neutron.wsgi.api").application
Path(f"api-worker-{os.getpid()}.ready").touch()
