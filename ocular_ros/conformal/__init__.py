"""Ranks, the partition into leaves and threshold tracking: arrays only, with no robot in them."""
