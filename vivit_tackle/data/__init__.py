"""From a sheet's tackles to folds and batches of clips."""
