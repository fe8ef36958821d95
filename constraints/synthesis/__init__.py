"""From episodes to the likeliest rules: one grammar proposes terms, and one fitted score ranks them."""
