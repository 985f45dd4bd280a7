import sys

from neutron_perf.cli.main import main

sys.exit(main())
