"""The flux model: features, network, training, folds, calibration and metrics."""
