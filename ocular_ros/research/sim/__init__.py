"""The embedded simulator: icy roads, a robot that slips on them, and its camera."""
