# The R side of accuracy.py.
#
#   Rscript accuracy.R export EXPRESSION OUT    write the complete rows of a data frame
#   Rscript accuracy.R fit FORMULA FAMILY IN OUT    predict each split's held-out rows by mgcv

suppressPackageStartupMessages({
  library(MASS)
  library(mgcv)
})

export <- function(expression, out) {
  write.csv(na.omit(eval(str2lang(expression))), out, row.names = FALSE)
}

# The predictive mean and log density, both averaged over mgcv's posterior of the link.
held_out <- function(rows, formula, family) {
  model <- gam(formula, family, rows[rows$train == 1, ], method = "REML")
  test <- rows[rows$train == 0, ]
  link <- predict(model, test, se.fit = TRUE)
  z <- seq(-8, 8, by = 0.02)
  weights <- dnorm(z) / sum(dnorm(z))
  means <- model$family$linkinv(c(link$fit) + outer(c(link$se.fit), z))
  score <- switch(model$family$family,
    gaussian = dnorm(test$y, link$fit, sqrt(model$sig2 + link$se.fit^2), log = TRUE),
    poisson = log(dpois(test$y, means) %*% weights),
    binomial = log(dbinom(test$y, 1, means) %*% weights)
  )
  data.frame(mean = c(means %*% weights), score = c(score))
}

fit <- function(formula, family, input, out) {
  rows <- read.csv(input, stringsAsFactors = TRUE)
  results <- lapply(split(rows, rows$split), held_out, as.formula(formula), family)
  write.csv(do.call(rbind, results), out, row.names = FALSE)
}

arguments <- commandArgs(trailingOnly = TRUE)
do.call(list(export = export, fit = fit)[[arguments[1]]], as.list(arguments[-1]))
