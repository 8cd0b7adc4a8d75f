"""Pages and figures of plankton results, and the page on which people correct them."""
