# Simulates series.csv, and stores nlme's REML fits to it. Run it in this folder.
library(nlme)
set.seed(1)
d <- do.call(rbind, lapply(1:30, function(g) {
  data.frame(g = g, step = sort(sample(26, 20)), time = sort(sample(20000, 20)) / 1000)
}))
n <- nrow(d)
noise <- function(t, phi) unlist(tapply(t, d$g, function(own) {
  t(chol(phi^abs(outer(own, own, "-")))) %*% rnorm(length(own))
}))
d$x <- round(rnorm(n), 3)
d$w <- sample(c(0.5, 1, 4), n, TRUE)
d$negative <- round(1 + d$x + noise(d$step, -0.5), 3)
d$weighted <- round(1 + d$x + noise(d$step, 0.7) / sqrt(d$w), 3)
d$uneven <- round(1 + d$x + noise(d$time, 0.6), 3)
d$mixed <- round(1 + d$x + rnorm(30, 0, 1.5)[d$g] + noise(d$step, 0.5), 3)
write.csv(d, "series.csv", row.names = FALSE, quote = FALSE)

d$v <- 1 / d$w
steps <- corAR1(0.1, form = ~ step | g)
fits <- list(
  negative = gls(negative ~ x, d, steps),
  weighted = gls(weighted ~ x, d, steps, varFixed(~v)),
  uneven = gls(uneven ~ x, d, corCAR1(form = ~ time | g)),
  mixed = lme(mixed ~ x, d, ~ 1 | g, steps)
)
rows <- lapply(names(fits), function(name) {
  fit <- fits[[name]]
  table <- summary(fit)$tTable
  data.frame(model = name, corr = unname(coef(fit$modelStruct$corStruct, FALSE)), sigma = fit$sigma,
             intercept = table[1, 1], intercept_se = table[1, 2],
             slope = table[2, 1], slope_se = table[2, 2])
})
write.csv(format(do.call(rbind, rows), digits = 6, trim = TRUE), "fits.csv",
          row.names = FALSE, quote = FALSE)
