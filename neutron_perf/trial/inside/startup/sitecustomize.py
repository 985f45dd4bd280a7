"""Python runs this first, so that the lines which run as Neutron is imported are marked too."""

from neutron_perf.trial.inside import marks

marks.install()
