"""A run: how its parts are built from its settings, what it shows while it trains, and the folder that it leaves."""
