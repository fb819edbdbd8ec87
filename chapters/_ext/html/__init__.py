"""What the site adds to its theme, and what it takes away."""
