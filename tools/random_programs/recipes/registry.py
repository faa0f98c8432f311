"""The list of recipes."""

from collections.abc import Callable

from ..builder import Builder

Recipe = Callable[[Builder], object]
_RECIPES: list[tuple[int, Recipe]] = []


def recipe(weight: int = 1, *, since: int = 0) -> Callable[[Recipe], Recipe]:
    """A recipe for recent opsets has few models to appear in, so there it counts several times."""

    def register(function: Recipe) -> Recipe:
        _RECIPES.extend([(since, function)] * weight * (4 if since else 1))
        return function

    return register


def grow(g: Builder, steps: int) -> None:
    """Follows that many recipes, not counting those that do not fit."""
    recipes = [function for since, function in _RECIPES if since <= g.opset]
    for _ in range(8 * steps):
        with g.attempt():
            g.pick(recipes)(g)
            steps -= 1
        if steps == 0:
            return
