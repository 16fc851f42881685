from dataclasses import dataclass

from losskit.nn.network import Network
from losskit.tables.encoding import Feature, Target


@dataclass(frozen=True)
class Model:
    """A network, with what turns a table's columns into its inputs and names its outputs."""

    network: Network
    features: tuple[Feature, ...] = ()
    target: Target | None = None
    # Whether the table had them. If so, 1.234 in a later table may well be above a thousand.
    decimal_commas: bool = False

    def __post_init__(self) -> None:
        inputs, *_, outputs = self.network.sizes
        if self.features and sum(feature.width for feature in self.features) != inputs:
            raise ValueError(f"the features do not make the network's {inputs} inputs")
        if self.target and self.target.output != (self.network.output, outputs):
            raise ValueError("the target does not match the network's outputs")
