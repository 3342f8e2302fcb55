"""Rosbags: reading them whole, finding the inputs in them, and extracting transitions."""
