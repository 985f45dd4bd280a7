"""What each uWSGI worker loads: Neutron's own application, on the lab's configuration."""

import importlib
import sys

from neutron_perf.lab.inside import boots, config_arguments, ovn_events, say_api_is_ready, steady

sys.argv = ["neutron-api", *config_arguments()]
steady.install()
application = importlib.import_module("neutron.wsgi.api").application
importlib.import_module("neutron_perf.lab.inside.extensions").take_in()
boots.announce_if_wanted()
ovn_events.serve_if_wanted()
say_api_is_ready()
