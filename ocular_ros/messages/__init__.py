"""Serialised ROS messages to and from arrays, for bags and live topics alike."""
