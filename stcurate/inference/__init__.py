"""Reading images with a model: `stcurate.load` and `predict`. Only a checkpoint needs torch."""
