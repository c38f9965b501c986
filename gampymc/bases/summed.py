"""A basis summed over the entries of 2-D columns."""

from dataclasses import dataclass

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.composite import Product
from gampymc.bases.rows import Rows
from gampymc.data.table import Table
from gampymc.parallel import slices

_ENTRIES = 2**14  # that are evaluated at once


@dataclass(frozen=True)
class Summed(Product):
    """The product of the parts, added up over each row's entries. Plain columns have one."""

    def rows(self, table: Table) -> Rows:
        width, out = table.width(*self.inputs), np.empty((len(table), self.size))
        lags = self._lags(table)
        for span in slices(len(table), max(1, _ENTRIES // width)):
            entries = table.take(span).entries(*self.inputs)
            if lags is None:
                each = super().rows(entries)
                shape = -1, width * each.value.shape[1]
                # Entries that share a column add up.
                joined = Rows(each.value.reshape(shape), each.columns.reshape(shape), self.size)
                out[span] = joined.dense()
            else:
                each = Product(self.parts[:-1]).rows(entries)
                by_row = each.dense().reshape(-1, width, each.size)
                out[span] = np.tensordot(by_row, lags, (1, 0)).reshape(-1, self.size)
        return Rows(out, None, self.size)

    def _lags(self, table: Table) -> Floats | None:
        """The last of several parts at each entry, if those are the same in every row."""
        *others, last = self.parts
        columns = map(table.numbers, last.inputs)
        if others and len(table) and all((each == each[0]).all() for each in columns):
            return last.rows(table.take(slice(1)).entries(*self.inputs)).dense()
        return None
