"""Sources of graph data."""
