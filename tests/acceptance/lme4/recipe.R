# Simulates groups.csv, and stores lme4's REML fits to it. Run it in this folder.
library(lme4)
set.seed(1)
n <- 720
d <- data.frame(g = rep(1:60, each = 12), x = round(rnorm(n), 3), z = round(runif(n, -1, 1), 3),
                f = sample(c("u", "v", "w"), n, TRUE), h = rep(c("p", "q"), c(480, 240)))
effect <- function(sd) rnorm(60, 0, sd)[d$g]
d$y <- round(1 + d$x + effect(rep(c(0.6, 2), c(40, 20))) + effect(0.5) * d$x + effect(0.8) * d$z +
             effect(0.7) * (d$f == "v") + effect(1.4) * (d$f == "w") + rnorm(n, 0, 0.5), 3)
write.csv(d, "groups.csv", row.names = FALSE, quote = FALSE)

for (level in c("u", "v", "w")) d[[level]] <- as.numeric(d$f == level)
for (level in c("p", "q")) d[[level]] <- as.numeric(d$h == level)
models <- list(
  slopes = y ~ x + (1 + x + z || g),
  contrasts = y ~ x + (1 + x + v + w || g),
  levels = y ~ x + (0 + u + v + w || g),
  nested = y ~ x + (0 + p + q || g),
  crossed = y ~ x + (1 | g) + (0 + u:x + v:x + w:x || g)
)
rows <- lapply(names(models), function(name) {
  fit <- lmer(models[[name]], d, control = lmerControl(optimizer = "bobyqa"))
  values <- list(sd = as.data.frame(VarCorr(fit))$sdcor, fitted = fitted(fit)[seq(1, n, 24)])
  data.frame(model = name, quantity = rep(names(values), lengths(values)),
             value = signif(unlist(values), 6))
})
write.csv(do.call(rbind, rows), "fits.csv", row.names = FALSE, quote = FALSE)
