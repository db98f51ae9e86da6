"""`subtract`: fit all of a scan's signals together, and take them out of the strain."""
