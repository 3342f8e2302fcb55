"""Calibrated next-state Gaussians from depth and semantic images (OCULAR)."""

__version__ = "0.1.0"
