"""Many trials from one file, on local processes or on Ray."""
