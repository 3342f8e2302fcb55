"""From depth and mask pixels to a latent description of the ground around the robot."""
