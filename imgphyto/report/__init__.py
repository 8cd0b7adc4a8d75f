"""Tables and arrays turned into figures."""
