# Stores mgcv's REML fits to the data of family_references.py. From the repository root:
#   Rscript tests/acceptance/mgcv/families.R
library(mgcv)

column <- function(name, key) {
  text <- readLines(file.path("tests/acceptance/nuts", paste0(name, ".json")))
  values <- sub(paste0('.*"', key, '":\\[([^]]*)\\].*'), "\\1", text)
  as.numeric(strsplit(values, ",")[[1]])
}
fits <- NULL
# `report` gives our parameters, and `shift` takes mgcv's first predictor to ours.
store <- function(name, formula, family, report, shift = function(fit) 0) {
  data <- data.frame(x = column(name, "x"), y = column(name, "y"))
  fit <- gam(formula, family, data, method = "REML")
  x <- seq(0.05, 0.95, 0.1)
  link <- predict(fit, data.frame(x), se.fit = TRUE)
  value <- as.matrix(link$fit)[, 1] + shift(fit)
  own <- report(fit, as.matrix(link$fit)[1, ])
  fits <<- rbind(
    fits,
    data.frame(name, what = "link", x, value = signif(value, 6), se = signif(as.matrix(link$se.fit)[, 1], 4)),
    if (length(own)) data.frame(name, what = names(own), x = NA, value = signif(own, 6), se = NA)
  )
}
curve <- y ~ s(x, k = 10, bs = "cr")
slow <- ~ s(x, k = 6, bs = "cr")
theta <- function(fit) fit$family$getTheta(TRUE)

store("tweedie", curve, tw(), function(fit, eta) c(power = theta(fit), sigma = sqrt(fit$reml.scale)))
store("wald", curve, inverse.gaussian("log"), function(fit, eta) c(lam = 1 / fit$reml.scale))
store("cumulative", curve, ocat(R = 5), function(fit, eta) setNames(diff(theta(fit)), paste0("gap", 1:3)),
      function(fit) -theta(fit)[2])
store("categorical", list(curve, slow), multinom(2), function(fit, eta) NULL)
store("hurdle_poisson", list(curve, slow), ziplss(), function(fit, eta) NULL)
store("gev", list(curve, ~1, ~1), gevlss(list("identity", "identity", "identity")),
      function(fit, eta) c(sigma = exp(eta[[2]]), xi = eta[[3]]))
store("shash", list(curve, ~1, ~1, ~1), shash(),
      function(fit, eta) c(sigma = exp(eta[[2]]) + 0.01, epsilon = eta[[3]], delta = exp(eta[[4]])))
write.csv(fits, "tests/acceptance/mgcv/families.csv", row.names = FALSE, quote = FALSE, na = "")
