"""What each check means, free of I/O."""
