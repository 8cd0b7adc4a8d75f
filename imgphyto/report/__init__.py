"""Tables and arrays turned into figures and self-contained pages."""
