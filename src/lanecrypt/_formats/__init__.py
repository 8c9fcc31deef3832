"""What users store: layouts, limits and parsers. Nothing here runs a kernel."""
