"""Recipes: the TOML schema, the built-in ones, and building a task and a model from one."""
