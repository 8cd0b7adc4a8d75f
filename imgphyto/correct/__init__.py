"""Photo correction: illumination, colour reference, gamma and zoom."""
