"""The method resolution order of a class, by C3, where some of its bases may be unknown."""

from __future__ import annotations

LONGEST_ORDER = 40
"""No real class has this many ancestors, and merging takes time in the square of their number."""


def merged(orders: list[list[object]]) -> list[object]:
    """Merge the orders of a class's bases. One that is cut short, or that Python would refuse, ends in an unknown."""
    if len(orders) == 1 and len(orders[0]) < LONGEST_ORDER:
        return orders[0]
    ancestors: list[object] = []
    orders = [*orders, [order[0] for order in orders]]
    while orders := [order for order in orders if order]:
        heads = (order[0] for order in orders)
        free = next((head for head in heads if not any(head in order[1:] for order in orders)), None)
        if free is None or len(ancestors) == LONGEST_ORDER:
            return [*ancestors, object()]
        ancestors.append(free)
        orders = [order[1:] if order[0] == free else order for order in orders]
    return ancestors
