"""Run a formula only to see what it does, without building a graph."""

from typing import Any

from losskit._expr.graph import StandIn


class Witness(StandIn):
    """Every operation on it gives it back. Unlike an `Expr`, it has no hash."""

    def applied(self, _op: str, *_arguments: Any) -> "Witness":
        return self

    def _meet(self, *others: Any) -> "Witness":
        return self.applied("", *others)

    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __and__ = __or__ = _meet
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __rand__ = __ror__ = _meet
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pos__ = __abs__ = __invert__ = _meet
    __eq__ = __ne__ = _meet  # type: ignore[assignment]
