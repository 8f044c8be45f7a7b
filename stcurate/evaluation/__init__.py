"""`eval` and `compare`: scoring a model, or anyone's predictions, on labelled data."""
