"""Training logs in the formats that people have, as curves over steps."""
