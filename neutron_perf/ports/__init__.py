"""Why a port is not ACTIVE: the steps that servers record of it, and what they show."""
