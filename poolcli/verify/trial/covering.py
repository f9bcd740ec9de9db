"""Choosing few cases that meet many goals, such as every pair of some conditions."""

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from typing import TypeVar

_Case = TypeVar("_Case")


def pairs(conditions: Iterable[str]) -> set[Hashable]:
    """Each two of the conditions, and each alone."""
    return set(itertools.combinations_with_replacement(sorted(conditions), 2))


def covering(goals: Mapping[_Case, Set[Hashable]], cost: Callable[[_Case], float]) -> list[_Case]:
    """Cases that together meet each goal that any case meets. The next is the one that adds the most for its cost."""
    cases = list(goals)
    unmet = set[Hashable]().union(*goals.values())
    queue = [(-len(goals[case]) / cost(case), number) for number, case in enumerate(cases)]
    heapq.heapify(queue)
    chosen = []
    while unmet:
        _, number = heapq.heappop(queue)
        case = cases[number]
        gained = unmet & goals[case]
        if not gained:
            continue
        entry = (-len(gained) / cost(case), number)
        # A case's worth only falls, so one that still beats the old worth of the next is the best.
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            chosen.append(case)
            unmet -= gained
    return chosen
