"""The sections of a recipe that are relative to the values of the task, model and embedder."""

import math
from typing import Any

RELATIVE_SECTIONS = ("scale", "minimum")
_SIZE_MULTIPLES = {"hidden_size": 16, "inner_size": 16}  # The LSTM kernel is fastest on whole vectors of 16 floats.


def compute_recipe_values(config: Any) -> dict[str, Any]:
    """Return the value that `recipe.scale` or `recipe.minimum` gives each key that it lists.

    Args:
        config: The composed config, without the user's own values.
    """
    values: dict[str, Any] = {}
    for section, factors in config.recipe.get("scale", {}).items():
        for name, factor in factors.items():
            value = config[section][name]
            if isinstance(value, float):
                values[f"{section}.{name}"] = round(value * factor, 2)
            elif value is not None:
                multiple = _SIZE_MULTIPLES.get(name, 1)
                values[f"{section}.{name}"] = multiple * math.ceil(round(value * factor) / multiple)
    for section, minimums in config.recipe.get("minimum", {}).items():
        for name, minimum in minimums.items():
            values[f"{section}.{name}"] = max(config[section][name], minimum)
    return values
