"""Put a rule to work: find where logs break it, and keep a controller within it."""
