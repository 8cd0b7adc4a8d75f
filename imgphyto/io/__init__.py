"""Every reader and writer, one format a file."""
