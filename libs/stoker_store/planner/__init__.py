"""What planners read and write."""
