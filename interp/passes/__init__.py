"""One module per analysis, and the engine that streams a history through them."""
