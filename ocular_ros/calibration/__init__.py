"""Local conformal calibration: from transitions to a model that predicts calibrated Gaussians."""
