# Simulates a trial, and stores what survival and mgcv make of it. Run it in this folder.
suppressMessages({library(survival); library(mgcv)})
set.seed(1)
n <- 700
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 3), g = sample(c("a", "b"), n, TRUE))
eta <- 0.6 * d$x + 0.5 * (d$g == "b") + 0.8 * sin(2 * pi * d$z)
life <- 100 * (expm1(rexp(n) / exp(eta)))^(1 / 2)  # a hazard that rises, then falls
limit <- runif(n, 50, 500)
d$time <- ceiling(pmin(life, limit))
d$event <- as.integer(life <= limit)
d$visit <- ceiling(d$time / 50)  # ten distinct times
d$entry <- floor(runif(n, 0, 120))
d$low <- 50 * (d$visit - 1)
d$high <- ifelse(d$event == 1, 50 * d$visit, Inf)
write.csv(d, "trial.csv", row.names = FALSE, quote = FALSE)

late <- d[d$entry < d$time, ]
visits <- survSplit(Surv(visit, event) ~ x + g + z, d, cut = 1:9)
open <- function(end) ifelse(end == 0 | end == Inf, NA, end)
fits <- list(
  cox = coxph(Surv(time, event) ~ x + g + z, d),
  tied = glm(event ~ x + g + z + factor(visit), binomial("cloglog"), visits),
  late = coxph(Surv(entry, time, event) ~ x + g + z, late),
  varying = coxph(Surv(time, event) ~ x + tt(x), d, tt = function(x, t, ...) x * log(t)),
  weibull = survreg(Surv(time, event) ~ x + g + z, d),
  lognormal = survreg(Surv(time, event) ~ x + g + z, d, dist = "lognormal"),
  gaussian = survreg(Surv(time, event) ~ x + g + z, d, dist = "gaussian"),
  t = survreg(Surv(time, event) ~ x + g + z, d, dist = "t", parms = 4),
  interval = survreg(Surv(open(low), open(high), type = "interval2") ~ x + g + z, d[d$low > 0 | d$event, ])
)
rows <- function(case, quantity, value, se) data.frame(case, quantity, value, se)
found <- lapply(names(fits), function(case) {
  fit <- fits[[case]]
  value <- c(coef(fit), if (inherits(fit, "survreg")) c(log_scale = log(fit$scale)))
  subset(rows(case, names(value), value, sqrt(diag(vcov(fit)))), !grepl("visit", quantity))
})
times <- c(25, 50, 100, 200, 350)
for (case in c("cox", "late")) {
  curve <- summary(survfit(fits[[case]], data.frame(x = -1, g = "a", z = 0.5)), times = times)
  found <- c(found, list(rows(paste(case, "curve"), times, curve$surv, curve$std.err)))
}
smooth <- gam(time ~ x + g + s(z), cox.ph, d, weights = event, method = "REML")
z <- seq(0.05, 0.95, 0.1)
term <- predict(smooth, data.frame(x = 0, g = "a", z), type = "terms", se.fit = TRUE)
found <- c(found, list(rows("mgcv", z, term$fit[, "s(z)"], term$se.fit[, "s(z)"])))
found <- do.call(rbind, found)
found[3:4] <- signif(found[3:4], 6)
write.csv(found, "fits.csv", row.names = FALSE)
