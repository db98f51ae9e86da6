"""Numbers in messages."""


def counted(count: int, noun: str) -> str:
    """Return the count and its noun, as in "1 event" and "2 events"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
