"""TransformerLens models, under their old key names or their new ones."""
