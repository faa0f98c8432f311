"""The list of recipes."""

from collections.abc import Callable

from ..builder import Builder

Recipe = Callable[[Builder], object]
_RECIPES: list[Recipe] = []


def recipe(weight: int = 1) -> Callable[[Recipe], Recipe]:
    def register(function: Recipe) -> Recipe:
        _RECIPES.extend([function] * weight)
        return function

    return register


def grow(g: Builder, steps: int) -> None:
    """Follows that many recipes, not counting those that do not fit."""
    for _ in range(8 * steps):
        with g.attempt():
            g.pick(_RECIPES)(g)
            steps -= 1
        if steps == 0:
            return
