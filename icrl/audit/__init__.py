"""Show what a constraint learned and what an agent does: rules, probes, pictures and videos."""
