"""Put generated columns in a file, and see what `train` would make of them."""

from commands import saved

from losskit.tables.dialect import Dialect
from losskit.tables.reading import read_table
from losskit.tables.selection import Choices, select


def table_file(folder, columns, name="table.csv"):
    return saved(folder, [[*columns], *zip(*columns.values(), strict=True)], name)


class Selected:
    """The target is the column y."""

    def __init__(self, folder, columns, missing=(), **choices):
        self.table = read_table(table_file(folder, columns), Dialect(missing=missing), ["y"])
        selection = select(self.table, Choices("y", **choices))
        self.truth, self.notes = selection.truth, " ".join(self.table.notes)
        roles = selection.roles.values()
        self.inputs = {role.name: role.values for role in roles if role.values is not None}
        self.left_out = {role.name: role.reason for role in roles if role.values is None}
