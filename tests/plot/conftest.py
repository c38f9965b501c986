import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def drawn():
    """Render every figure that a test makes, since bad text fails only then, and close it."""
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).draw_without_rendering()
    plt.close("all")
