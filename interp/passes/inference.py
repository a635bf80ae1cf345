"""The anatomy of a history."""

from interp.history.base import History
from interp.models.anatomy import Anatomy
from interp.recipes.building import anatomy_of, build
from interp.recipes.schema import parse_recipe


def infer_anatomy(history: History) -> Anatomy:
    """What a run's recipe says of its model."""
    if history.recipe is None:
        return Anatomy(key="")
    recipe = parse_recipe(history.recipe)
    return anatomy_of(recipe, *build(recipe))
