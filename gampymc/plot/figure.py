"""A figure that a notebook shows once. Importing this module imports Matplotlib."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure


class ShownOnce(Figure):
    """A notebook shows a cell's value, then every open figure. So being the value closes this."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        if "inline" in plt.get_backend():
            plt.close(self)
