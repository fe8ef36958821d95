"""Rules, policies and shields as files that need nothing of this package."""
