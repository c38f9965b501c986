"""A basis summed over the entries of 2-D columns."""

from dataclasses import dataclass

import numpy as np

from gampymc.bases.composite import Product
from gampymc.bases.rows import Rows
from gampymc.data.table import Table
from gampymc.parallel import slices

_ENTRIES = 2**13  # that are evaluated at once


@dataclass(frozen=True)
class Summed(Product):
    """The product of the parts, added up over each row's entries. Plain columns have one."""

    def rows(self, table: Table) -> Rows:
        width, out = table.width(*self.inputs), np.empty((len(table), self.size))
        for span in slices(len(table), max(1, _ENTRIES // width)):
            each = super().rows(table.take(span).entries(*self.inputs))
            shape = -1, width * each.value.shape[1]
            # Entries that share a column add up.
            joined = Rows(each.value.reshape(shape), each.columns.reshape(shape), self.size)
            out[span] = joined.dense()
        return Rows(out, None, self.size)
