"""Pages and figures of photo series."""
