"""What a run leaves behind and shows: its folder, progress bar and picture."""
