"""Put a rule to work: the monitor finds where a log breaks it, and the shield keeps a controller within it."""
