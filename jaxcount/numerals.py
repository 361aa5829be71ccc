"""Numbers as a reader should see them."""

import math


def number(value: float, digits: int = 3) -> str:
    """Rounded to a few digits, so that it claims no more precision than a survey has."""
    if value is None or not math.isfinite(value):
        return ""
    if value == 0:
        return "0"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(places, 0)}f}"


def people(value: float) -> str:
    return number(value) if not value < 100 else f"{value:.0f}"


def percent(value: float) -> str:
    return f"{number(100 * value)}%" if math.isfinite(value) else ""
