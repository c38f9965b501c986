# Measures one call of lme4 or mgcv by the rule of harness.py, and prints the figures as JSON.
# The arguments are a CSV file, its factors, the call on `d`, the budget and the limit in seconds.
suppressMessages({library(lme4); library(mgcv); library(splines)})
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1])
for (name in strsplit(arguments[2], " ")[[1]]) d[[name]] <- factor(d[[name]])

invisible(lmer(Reaction ~ Days + (1 | Subject), sleepstudy))
invisible(bam(Reaction ~ s(Days, k = 5), data = sleepstudy))
peak <- function() {
  as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) * 1024 / 1e6
}
times <- numeric()
while (!length(times) || sum(times) < as.numeric(arguments[4])) {
  setTimeLimit(elapsed = as.numeric(arguments[5]))
  times <- c(times, system.time(eval(str2lang(arguments[3])))[["elapsed"]])
  setTimeLimit()
}
cat(sprintf('{"seconds": %g, "megabytes": %g}\n', min(times), peak()))
