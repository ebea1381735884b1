"""From files to the point cache."""
