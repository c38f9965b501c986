"""Additive models as scikit-learn estimators. It needs the extra `gampymc[sklearn]`."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from gampymc.arrays import Floats, Integers
from gampymc.data.expression import x
from gampymc.data.source import open_source
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown
from gampymc.families import get_family
from gampymc.families.categories import Categorical, Categories
from gampymc.fit import Fit
from gampymc.formula.parsing.completion import with_columns
from gampymc.formula.specification import Specification
from gampymc.formula.terms.smooths import CURVE_SIZE
from gampymc.inference.certificate import DEFAULT_SEED
from gampymc.inference.ladder import METHODS
from gampymc.model import GAM

__all__ = ["GAMClassifier", "GAMRegressor"]

FEWEST_FOR_SMOOTH = 10
FEWEST_FUNCTIONS = 5
"""By default, a numeric column with fewer distinct values gets a line."""


class _Estimator(BaseEstimator):
    """What the regressor and the classifier share."""

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """After a failure, drop the attributes by which scikit-learn knows a fitted estimator."""
        try:
            yield
        except BaseException:
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            raise

    def _fit(self, X: Any, y: Floats, weights: Any, family: Any) -> Self:
        if self.inference not in (choices := ("laplace", "auto", *METHODS)):
            raise unknown("inference", self.inference, choices)
        data = self._columns(X)
        if weights is not None:
            if np.isscalar(weights) or getattr(weights, "ndim", None) == 0:
                weights = np.full(len(y), weights)
            weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
            if weights.ndim != 1:
                raise GAMError(f"sample_weight has the shape {weights.shape}. Give one a row.")
        check_consistent_length(X, y, weights)
        self.formula_ = self.formula
        if self.formula is None:
            self.formula_ = _default_formula(data, weights, len(getattr(self, "classes_", ())))
        specification = with_columns(
            Specification.from_formula(self.formula_, self.constants), data
        )
        outcome = specification.outcome
        if outcome and (outcome.value != x[outcome.name] or outcome.trials or outcome.event):
            raise GAMError(
                f"The response of {self.formula_!r:.200} is not a plain name, but an estimator "
                "predicts y itself. Give only the right side, and transform y beforehand."
            )
        self._inputs = specification.inputs
        self._require_complete(data)
        model = GAM(
            self.formula_,
            family,
            link=self.link,
            priors=self.priors,
            constants=self.constants,
            select=self.select,
        )
        if self.inference == "laplace":
            self.fit_: Any = model.laplace(data, y, weights=weights)
            return self
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        options = {"inference": self.inference, "draws": self.draws, "random_seed": seed}
        with _quiet():
            self.fit_ = model.fit(data, y, weights=weights, progressbar=False, **options)
        return self

    def _training(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Any]:
        """X and y, checked. A frame keeps its columns' types, since terms depend on them."""
        self._framed = _is_frame(X)
        if not self._framed:
            return validate_data(self, X, y, ensure_min_samples=2, **checks)
        y = validate_data(self, y=y, **checks)
        return validate_data(self, X, skip_check_array=True), y

    def _new(self, X: Any) -> dict[str, Any]:
        check_is_fitted(self, "fit_")
        if _is_frame(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=False, dtype=None if self._framed else "numeric")
        data = self._columns(X)
        self._require_complete(data)
        return data

    def _columns(self, X: Any) -> dict[str, Any]:
        """The columns under their names in training, or else as x0, x1 and so on."""
        source = open_source(X)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(source.names))])
        return {name: source.fetch(j) for j, name in enumerate(names)}

    def _require_complete(self, data: dict[str, Any]) -> None:
        """Refuse missing values, which `GAM` would leave out, and predict as NaN."""
        if self._framed:
            Table.read(data, self._inputs, wide=True)


class GAMRegressor(RegressorMixin, _Estimator):
    """An additive model for a numeric response.

    Parameters
    ----------
    formula : str, list of str or Formula, optional
        As for `GAM`, and the left side may be left out. The columns of an array are x0, x1 and so
        on. By default a numeric column gets a smooth, or a line if it has under 10 distinct values,
        and a column of text or categories gets group effects, which accept new levels.
    family : str or Family
        As for `GAM`.
    link : str, optional
        As for `GAM`.
    priors, constants : dict, optional
        As for `GAM`.
    select : bool
        As for `GAM`.
    inference : str
        "laplace" is the quick point fit, which offers no uncertainty. "auto" is the full, checked
        posterior; so are the other methods of `GAM.fit`.
    draws : int
        For the full posterior, in each of four chains.
    random_state : int, RandomState or None
        Seeds the full posterior.

    Attributes
    ----------
    formula_
        The formula that was fitted.
    fit_ : Fit, or the result of `GAM.laplace`
    """

    def __init__(
        self,
        formula: Any = None,
        *,
        family: Any = "gaussian",
        link: str | None = None,
        priors: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
        select: bool = False,
        inference: str = "laplace",
        draws: int = 1000,
        random_state: Any = DEFAULT_SEED,
    ) -> None:
        self.formula, self.family, self.link, self.priors = formula, family, link, priors
        self.constants, self.select = constants, select
        self.inference, self.draws, self.random_state = inference, draws, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. `sample_weight` holds a GLM's prior weights."""
        with self._fitting():
            if isinstance(get_family(self.family), Categories):
                raise GAMError(
                    "This family predicts categories. Use GAMClassifier, or gampymc.GAM."
                )
            X, y = self._training(X, y, y_numeric=True)
            return self._fit(X, y, sample_weight, self.family)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The expected response; with `return_std`, also the posterior sd of that expectation."""
        data = self._new(X)
        if not return_std:
            return self.fit_.predict(data)
        if not isinstance(self.fit_, Fit):
            raise GAMError("return_std needs the full posterior. Fit with inference='auto'.")
        return self.fit_.predict(data), self.fit_.predict_interval(data)["sd"].to_numpy()


class GAMClassifier(ClassifierMixin, _Estimator):
    """An additive model for classes, with the parameters and attributes of `GAMRegressor`.

    Two classes get the "bernoulli" family, whose event is `classes_[1]`, and more get
    "categorical". The link is the logit by default.
    """

    def __init__(
        self,
        formula: Any = None,
        *,
        link: str | None = None,
        priors: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
        select: bool = False,
        inference: str = "laplace",
        draws: int = 1000,
        random_state: Any = DEFAULT_SEED,
    ) -> None:
        self.formula, self.link, self.priors = formula, link, priors
        self.constants, self.select = constants, select
        self.inference, self.draws, self.random_state = inference, draws, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. `sample_weight` multiplies each row's log-likelihood."""
        with self._fitting():
            X, y = self._training(X, y)
            self.classes_, codes = _classes(y)
            many = Categorical(categories=tuple(range(len(self.classes_))))
            family = many if len(self.classes_) > 2 else "bernoulli"
            return self._fit(X, codes.astype(float), sample_weight, family)

    def predict_proba(self, X: Any) -> Floats:
        """The (rows, classes) probabilities of `classes_`."""
        data = self._new(X)
        chances = self.fit_.predict(data)
        return chances if chances.ndim > 1 else np.column_stack([1 - chances, chances])

    def predict(self, X: Any) -> Any:
        """The most probable class."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]


def _classes(y: Any) -> tuple[Any, Integers]:
    """The classes, and each row's position among them."""
    check_classification_targets(y)
    classes, events = np.unique(y, return_inverse=True)
    if len(classes) == 1:
        raise GAMError(f"y has only one class, {classes.tolist()[0]!r}. Give rows of two or more.")
    if len(classes) > Categorical.most:
        raise GAMError(
            f"y has {len(classes)} classes, and the limit is {Categorical.most}. Use "
            "OneVsRestClassifier(GAMClassifier()), from sklearn.multiclass."
        )
    return classes, events


def _is_frame(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X)


def _default_formula(data: dict[str, Any], weights: Floats | None, classes: int) -> str:
    """A term for each column that varies over the rows that have any weight.

    With many classes each smooth is a curve for every class but one, and its cost is their cube.
    Where rows are few, those curves share about as many functions as there are rows.
    """
    table, terms = Table.read(data), []
    if weights is not None:
        table = table.take(weights != 0)
    share = len(table) // (len(table.columns) * max(classes - 1, 1))
    k = f", k={max(share, FEWEST_FUNCTIONS)}" if classes > 2 and share < CURVE_SIZE else ""
    for name, column in table.columns.items():
        if (distinct := len(pd.unique(column.values))) < 2:
            continue
        if "`" in name:
            raise GAMError(f"The name of column {name!r} has a backtick. Rename it.")
        if table.is_factor(x[name]):
            terms.append(f"re(`{name}`)")
        else:
            terms.append(f"s(`{name}`{k})" if distinct >= FEWEST_FOR_SMOOTH else f"`{name}`")
    return " + ".join(terms) or "1"


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back this thread's one-line reports. Warnings are not affected."""
    logger, thread = logging.getLogger("gampymc"), threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.levelno > logging.INFO

    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)
