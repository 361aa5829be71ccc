"""What a run leaves behind: its folder, figures, page and terminal summary."""
