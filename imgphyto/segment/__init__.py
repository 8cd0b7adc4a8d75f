"""Images turned into masks."""
