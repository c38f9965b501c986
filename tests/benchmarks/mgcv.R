# Measures one call of mgcv by the rule of harness.py. Its argument is a task file, which
# processes.py writes, and it prints the figures as JSON.
suppressMessages(library(mgcv))
task <- as.list(read.dcf(commandArgs(TRUE))[1, ])

everything <- as.data.frame(sapply(
  strsplit(task$columns, " ")[[1]], simplify = FALSE,
  function(name) readBin(file.path(task$folder, name), "double", as.integer(task$rows))
))
if ("g" %in% names(everything)) everything$g <- factor(everything$g)

f <- as.formula(gsub("k=20", 'k=20, bs="ps"', task$formula))
family <- switch(task$family, gaussian = gaussian(), poisson = poisson(), bernoulli = binomial())
reml <- function(d) gam(f, family, d, method = "REML")
call <- switch(task$contender,
  "gam REML" = reml,
  "bam" = function(d) bam(f, family, d),
  "bam discrete" = function(d) bam(f, family, d, discrete = TRUE),
  "bam discrete, 2 threads" = function(d) bam(f, family, d, discrete = TRUE, nthreads = 2),
  "predict(se.fit)" = local({
    fitted <- reml(head(everything, as.integer(task$warm_up_rows)))
    function(d) predict(fitted, d, se.fit = TRUE)
  })
)

peak <- function() {
  as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) * 1024 / 1e6
}
timed <- function() {
  setTimeLimit(elapsed = as.numeric(task$limit))
  start <- Sys.time()
  result <- call(everything)
  elapsed <- as.numeric(Sys.time() - start, units = "secs")
  setTimeLimit()
  list(result = result, seconds = elapsed)
}

invisible(call(head(everything, as.integer(task$warm_up_rows))))
invisible(gc())
cat("5", file = "/proc/self/clear_refs")
held <- peak()
first <- timed()
megabytes <- peak() - held
times <- first$seconds
while (sum(times) < as.numeric(task$budget) && length(times) < as.integer(task$most_calls))
  times <- c(times, timed()$seconds)

scored <- head(everything, as.integer(task$scored_rows))
link <- if (inherits(first$result, "gam")) predict(first$result, scored) else head(first$result$fit, nrow(scored))
cat(sprintf(
  '{"seconds": %g, "megabytes": %g, "rmse": %g, "library": "mgcv %s"}\n',
  min(times), megabytes, sqrt(mean((link - scored$truth)^2)), packageDescription("mgcv")$Version
))
