# Cleans binary matrices with sva. Arguments: folder, job, training samples, new samples, features, factors.
suppressMessages(library(sva))
arguments <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(arguments[3:6]); n <- sizes[1]; new <- sizes[2]; m <- sizes[3]; k <- sizes[4]
values <- function(name, count) readBin(file.path(arguments[1], name), "double", count)
y <- t(matrix(values("y", (n + new) * m), n + new, m))
design <- model.matrix(~ values("x", n))
training <- y[, seq_len(n)]
timed <- function(name, call) cat("@", name, system.time(capture.output(invisible(call)))[["elapsed"]], "\n")

if (arguments[2] == "combat") {
  batch <- values("batch", n)
  timed("combat", ComBat(training, batch, design))
} else {
  # To time fsva alone, a single round of sva is enough.
  rounds <- if (arguments[2] == "accuracy") 5 else 1
  invisible(capture.output(found <- sva(training, design, design[, 1, drop = FALSE], n.sv = k, B = rounds)))
  timed("fsva", clean <- fsva(training, design, found, y[, -seq_len(n)], method = "fast"))
  writeBin(c(clean$db, clean$new), file.path(arguments[1], "clean"))
}
