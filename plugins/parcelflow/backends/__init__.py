"""What executes requests."""
