# Write every model in the examples of mgcv's help pages to a folder: its formula, its data, and
# mgcv's fitted predictor. See mgcv_examples.py.
suppressMessages(library(mgcv))
invisible(loadNamespace("Matrix"))
folder <- normalizePath(commandArgs(TRUE)[1])
setwd(folder)
pdf(NULL)
MOST_ROWS <- 400
seen <- character()

# In a forked process, since mgcv can crash.
apart <- function(work) parallel::mccollect(parallel::mcparallel(work, silent = TRUE))
text <- function(expression) paste(trimws(deparse(expression, 500)), collapse = " ")

# Stands in for gam, bam and gamm. The example's own use of the result fails, and is skipped.
record <- function(formula, family = gaussian(), data = list(), ..., select = FALSE) {
  formulas <- if (is.list(formula)) formula else list(formula)
  if (is.character(family)) family <- get(family)
  if (is.function(family)) family <- family()
  lines <- c(page, family$family[1], c(family$link, "")[1], select, vapply(formulas, text, ""))
  key <- paste(lines[-1], collapse = "\n")
  if (key %in% seen) return(NULL)
  seen <<- c(seen, key)
  stem <- file.path(folder, paste0(page, "-", length(seen)))
  writeLines(lines, paste0(stem, ".txt"))

  names <- unique(unlist(lapply(formulas, all.vars)))
  values <- lapply(setNames(nm = names), function(name) {
    tryCatch(eval(as.name(name), data, environment(formulas[[1]])), error = function(e) NULL)
  })
  n <- max(vapply(values, NROW, 0))
  columns <- Filter(function(v) is.atomic(v) && NROW(v) == n, values)
  others <- Filter(function(v) is.atomic(v) && NROW(v) %in% seq_len(min(n - 1, 9)), values)
  rows <- round(seq(1, n, length.out = min(n, MOST_ROWS)))
  columns <- lapply(columns, function(v) if (NCOL(v) > 1) v[rows, ] else v[rows])
  for (name in names(columns)) {
    value <- columns[[name]]
    kind <- if (is.ordered(value)) "ordered" else if (is.factor(value)) "factor" else "column"
    write.csv(value, paste(stem, kind, name, "csv", sep = "~"), row.names = FALSE)
    if (is.factor(value)) writeLines(levels(value), paste(stem, "levels", name, sep = "~"))
  }
  for (name in names(others)) {
    write.csv(others[[name]], paste(stem, "constant", name, "csv", sep = "~"), row.names = FALSE)
  }
  fitted <- function(formula, family, data, suffix) apart({
    setTimeLimit(cpu = 3)
    fit <- mgcv::gam(formula, family, data, method = "REML", select = select)
    eta <- lapply(predict(fit, data, se.fit = TRUE), function(each) as.matrix(each)[, 1])
    write.csv(data.frame(c(eta, data[names(data) == "stand_in"])), paste0(stem, suffix))
    eta$fit
  })[[1]]
  eta <- fitted(formula, family, columns, ".fit")
  if (family$family[1] == "gaussian" && is.numeric(eta)) return(NULL)
  signal <- if (is.numeric(eta)) c(scale(eta)) else 0
  columns$stand_in <- signal + rnorm(length(rows))
  terms <- formulas[[1]]
  terms[[2]] <- quote(stand_in)
  fitted(terms, gaussian(), columns, ".stand-in")
  NULL
}

pages <- tools::Rd_db("mgcv")
for (page in names(pages)) {
  script <- tempfile(tmpdir = tempdir(check = TRUE))
  tools::Rd2ex(pages[[page]], script, commentDontrun = TRUE)
  if (!file.exists(script) || !any(grepl("(gam|bam|gamm)\\(", readLines(script)))) next
  set.seed(1)
  nothing <- function(...) NULL
  scope <- list2env(list(gam = record, bam = record, gamm = record, makeCluster = nothing))
  apart(for (step in parse(script)) {
    setTimeLimit(cpu = 1)
    try(suppressWarnings(suppressMessages(eval(step, scope))), silent = TRUE)
  })
}
