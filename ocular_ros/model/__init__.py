"""From transitions to a stored model, and from that model to calibrated Gaussians."""
