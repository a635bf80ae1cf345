"""Training a recipe, and recording it as it goes."""
