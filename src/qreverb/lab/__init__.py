"""A device's record: from single shots to features, to a model, and to a table of estimates."""
