# The least CPU seconds of mgcv's REML fit to a file of four smooths, for families.py.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[2])
right <- ~ s(x0) + s(x1) + s(x2) + s(x3)
first <- update(right, y ~ .)
fit <- function() switch(arguments[1],
  tweedie = gam(first, tw(), data, method = "REML"),
  wald = gam(first, inverse.gaussian("log"), data, method = "REML"),
  cumulative = gam(first, ocat(R = 5), data, method = "REML"),
  categorical = gam(list(first, right), multinom(2), data, method = "REML"),
  hurdle_poisson = gam(list(first, ~1), ziplss(), data, method = "REML"),
  gev = gam(list(first, ~1, ~1), gevlss(), data, method = "REML"),
  shash = gam(list(first, ~1, ~1, ~1), shash(), data, method = "REML")
)
times <- system.time(fit())[["user.self"]]
while (sum(times) < 1) times <- c(times, system.time(fit())[["user.self"]])
cat(min(times))
