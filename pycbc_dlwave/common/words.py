"""Numbers in messages."""


def counted(count: int, noun: str) -> str:
    """Return the count and its noun, as in "1 event" and "2 events"."""
    ending = "" if count == 1 else "s"
    return f"{count} {noun}{ending}"
