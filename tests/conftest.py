import matplotlib
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the limit reaches it)
from threadpoolctl import threadpool_limits

matplotlib.use("agg")
threadpool_limits(1)  # the tests' own small factorisations crawl when workers share the cores
