# Run by recipe.py, with the folder of its data and that of the results.
suppressMessages(library(mgcv))
folders <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(folders[1], paste0(name, ".csv")))
flat <- read("lags")
lags <- as.list(flat[c("y", "count", "mix")])
for (name in c("X", "lag", "share")) lags[[name]] <- as.matrix(flat[startsWith(names(flat), paste0(name, "."))])

found <- NULL
keep <- function(name, values) {
  found <<- rbind(found, data.frame(name, mean = signif(c(values$fit), 5), se = signif(c(values$se.fit), 3)))
}
first_rows <- function(name, fit) keep(name, lapply(predict(fit, se.fit = TRUE), head, 50))
lag_curve <- function(name, fit) {
  keep(name, predict(fit, list(lag = 0:11, X = rep(1, 12), share = rep(1, 12)), "terms", se.fit = TRUE))
}
fit <- gam(y ~ s(lag, by = X, bs = "cr", k = 10), data = lags, method = "REML")
lag_curve("curve", fit)
total <- colSums(predict(fit, list(lag = 0:11, X = rep(1, 12)), "lpmatrix")) * (seq_along(coef(fit)) > 1)
keep("cumulative", list(fit = total %*% coef(fit), se.fit = sqrt(total %*% vcov(fit) %*% total)))
lag_curve("shares", gam(mix ~ s(lag, by = share, bs = "cr", k = 10), data = lags, method = "REML"))
first_rows("sum", gam(count ~ s(X, k = 20), poisson, lags, method = "REML"))
first_rows("surface", gam(count ~ te(X, lag, k = 6), poisson, lags, method = "REML"))
first_rows("globe", gam(y ~ s(lat, lon, bs = "sos"), data = read("globe"), method = "REML"))
first_rows("space_time", gam(y ~ te(a, b, t, d = c(2, 1)), data = read("space_time"), method = "REML"))
keep("mcycle", predict(gam(accel ~ s(times, bs = "ad"), data = MASS::mcycle, method = "REML"), se.fit = TRUE))
for (name in c("blocks", "bumps", "heavisine", "doppler")) {
  data <- read(name)
  fit <- gam(y ~ s(x, bs = "ad"), data = data, method = "REML")
  keep(name, list(fit = sqrt(mean((fitted(fit) - data$truth)^2)), se.fit = NA))
}
write.csv(found, file.path(folders[2], "mgcv.csv"), row.names = FALSE, quote = FALSE)
