"""What a user states. Each class checks itself at the door, and lowers to a plain record."""
