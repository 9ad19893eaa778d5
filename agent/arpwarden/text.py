"""Text formatting that the commands and reports share."""

from collections.abc import Sequence


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return text such as "1 frame" or "2,000 frames". `plural` defaults to `noun` with an "s"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def format_list(items: Sequence[str], max_items: int) -> str:
    """Join the first `max_items` of `items` with commas, and count the rest."""
    text = ", ".join(items[:max_items])
    return f"{text} and {len(items) - max_items:,} more" if len(items) > max_items else text
