from bench.graphs import GraphDefense


class Undefended(GraphDefense):
    """Graphs as they are released."""

    name = "none"
    stage = 0
    base = True
