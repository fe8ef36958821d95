"""What `icrl bench` times."""
