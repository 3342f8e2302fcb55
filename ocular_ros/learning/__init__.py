"""Calibrating while the robot drives, without ROS. Start reading at `learner.py`."""
