"""Numbers in messages."""


def counted(count: int, noun: str) -> str:
    """Return the count and its noun, as in "1 event" and "2 events"."""
    ending = "" if count == 1 else "s"
    return f"{count} {noun}{ending}"


def chance(probability: float) -> str:
    """Return a probability to two figures. One that has underflowed is given as a bound."""
    return f"{probability:.2g}" if probability else "under 1e-300"
