"""The nodes. Only this package imports rclpy."""
