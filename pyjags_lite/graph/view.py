"""The directed graph as users inspect it."""

from pyjags_lite.graph.compile import Compiled


class GraphView:
    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
