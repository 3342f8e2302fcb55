"""Planning on calibrated rollouts, from nothing but what the camera has seen."""
