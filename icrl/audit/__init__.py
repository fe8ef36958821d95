"""Show what a constraint learned and what an agent does: caveats, probes, pictures and videos."""
