# mgcv's REML fit of the mainland that recipe.py simulated. Run from the repository's root.
library(mgcv)
store <- "tests/acceptance/maps"
counts <- subset(read.csv(file.path(store, "counts.csv")), region < 50)
pairs <- subset(read.csv(file.path(store, "pairs.csv")), b < 50 & a != b)
nb <- split(c(pairs$b, pairs$a) + 1, c(pairs$a, pairs$b))
counts$region <- factor(counts$region, 0:49)
fit <- gam(cases ~ x + s(region, bs = "mrf", xt = list(nb = nb)) + offset(log(expected)),
           poisson, counts, method = "REML", drop.unused.levels = FALSE)
every <- data.frame(region = factor(0:49), x = 0, expected = 1)
found <- predict(fit, every, se.fit = TRUE)
write.csv(data.frame(region = 0:49, link = round(found$fit, 5), se = round(found$se.fit, 5)),
          file.path(store, "mgcv.csv"), row.names = FALSE)
