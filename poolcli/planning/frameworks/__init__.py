"""What each framework computes, and what it refuses."""
