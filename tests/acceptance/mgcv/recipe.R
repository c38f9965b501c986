# Stores mgcv's REML fits for test_mgcv.py. From the repository root:
#   Rscript tests/acceptance/mgcv/recipe.R
library(mgcv)

here <- "tests/acceptance/mgcv"
example <- function(name) read.csv(file.path("examples/data", paste0(name, ".csv")))
keep <- function(name, frame) {
  write.csv(frame, file.path(here, paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
  frame
}

mcycle <- example("mcycle")
air <- na.omit(example("airquality"))
belts <- transform(example("seatbelts"), t = 1:192, month = rep(1:12, 16))
chicks <- transform(example("chickweight"), Diet = factor(Diet), Chick = factor(Chick))
early <- droplevels(subset(chicks, as.integer(Chick) <= 12))

# From MASS: Smith et al. (1988), Milicer and Szczotka (1966), Davis (1973), and
# Harrison and Rubinfeld (1978).
pima <- keep("pima", rbind(MASS::Pima.tr, MASS::Pima.te)[c("glu", "age", "type")])
menarche <- keep("menarche", MASS::menarche)
topo <- keep("topo", MASS::topo)
boston <- keep("boston", MASS::Boston[c("medv", "lstat", "rm")])

fits <- NULL
edfs <- NULL
store <- function(name, formula, data, family = gaussian(), ...) {
  fit <- gam(formula, family, data, method = "REML", ...)
  rows <- round(seq(1, nrow(data), length.out = min(40, nrow(data))))
  link <- predict(fit, data[rows, ], se.fit = TRUE)
  mean <- as.matrix(link$fit)[, 1]
  se <- as.matrix(link$se.fit)[, 1]
  fits <<- rbind(fits, data.frame(name, row = rows - 1, link = signif(mean, 7), se = signif(se, 4)))
  edf <- sapply(fit$smooth, function(term) sum(fit$edf[term$first.para:term$last.para]))
  term <- sapply(fit$smooth, function(term) term$label)
  edfs <<- rbind(edfs, data.frame(name, term, edf = round(edf, 3)))
}

store("gaussian", accel ~ s(times, k = 20, bs = "cr"), mcycle)
store("bernoulli", type ~ glu + s(age, k = 10, bs = "cr"), pima, binomial())
store("binomial", cbind(Menarche, Total - Menarche) ~ s(Age, k = 20, bs = "cr"), menarche,
      binomial("cloglog"))
year <- list(month = 0:12)
store("poisson", DriversKilled ~ law + s(t, k = 20, bs = "cr") + s(month, k = 13, bs = "cc") +
      offset(log(kms)), belts, poisson(), knots = year)
store("negativebinomial", DriversKilled ~ law + s(t, k = 20, bs = "cr") +
      s(month, k = 13, bs = "cc"), belts, nb(), knots = year)
store("gamma", medv ~ s(lstat, k = 20, bs = "cr") + s(rm, k = 20, bs = "cr"), boston, Gamma("log"))
store("beta", I(lstat / 100) ~ s(medv, k = 20, bs = "cr"), boston, betar())
store("t", accel ~ s(times, k = 20, bs = "cr"), mcycle, scat(min.df = 1))
store("location_scale", list(accel ~ s(times, k = 20, bs = "cr"), ~ s(times, k = 10, bs = "cr")),
      mcycle, gaulss(b = 0))

store("by_factor", log(weight) ~ Diet + s(Time, k = 10, bs = "cr", by = Diet) + s(Chick, bs = "re") +
      s(Chick, Time, bs = "re"), chicks)
store("by_number", medv ~ s(lstat, k = 20, bs = "cr", by = rm), boston)
breaks <- c(2.4, 12, 15, 18, 21, 25, 30, 35, 45, 57.6)
store("knots", accel ~ s(times, k = 12, bs = "bs"), mcycle,
      knots = list(times = c(-1:1, breaks, 58:60)))
store("surface", z ~ s(x, y, k = 52), topo)
store("te", log(medv) ~ te(lstat, rm, k = 7), boston)
store("ti", log(medv) ~ s(lstat, k = 10, bs = "cr") + s(rm, k = 10, bs = "cr") +
      ti(lstat, rm, k = 6), boston)
store("fs", weight ~ s(Time, k = 10, bs = "cr") + s(Time, Chick, k = 10, bs = "fs"), early)
# mgcv's Matérn 3/2 is (1 + d / r) exp(-d / r), so r = corrlen / sqrt(3). The sign drops its trend.
store("gp", accel ~ s(times, k = 60, bs = "gp", m = c(-3, 8 / sqrt(3))), mcycle)

write.csv(fits, file.path(here, "links.csv"), row.names = FALSE, quote = FALSE)
write.csv(edfs, file.path(here, "edf.csv"), row.names = FALSE)
