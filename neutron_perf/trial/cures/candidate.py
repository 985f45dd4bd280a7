"""What is to be cured, and one way that might do it."""

from typing import NamedTuple

# What a test can count to tell a cured Neutron from stock
LOADS, STATEMENTS, ROWS, INDEXES = "loads", "statements", "rows", "indexes"


class Lead(NamedTuple):
    """All that is needed of a finding. It has no line numbers, so it fits any release."""

    name: str  # a relationship such as Port.fixed_ips, or a column such as ports.name
    operation: str  # such as "GET /v2.0/ports"

    @property
    def owner(self) -> str:
        return self.name.partition(".")[0]

    @property
    def key(self) -> str:
        return self.name.partition(".")[2]

    @property
    def is_column(self) -> bool:
        return self.name[0].islower()


class Candidate(NamedTuple):
    title: str  # as the subject of a commit
    diff: str
    measure: str
