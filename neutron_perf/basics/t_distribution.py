"""Student's t, which says how far a figure may stray by chance."""


def critical_t(freedom: int, tail: float) -> float:
    """The value that t exceeds with this probability."""
    from scipy.special import stdtrit  # slow to import, and many commands never need it

    return -float(stdtrit(freedom, tail))
