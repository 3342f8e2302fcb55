"""How the robot is expected to move, before calibration."""
