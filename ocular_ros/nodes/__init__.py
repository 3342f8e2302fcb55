"""The only code that imports rclpy: convert, call, publish."""
