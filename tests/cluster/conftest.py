from tests.cluster.support import study

__all__ = ["study"]
