# Times sva and limma on a binary matrix. Arguments: folder, samples, features, factors, then what to time.
suppressMessages({library(sva); library(limma)})
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2]); m <- as.integer(arguments[3]); k <- as.integer(arguments[4])
y <- t(matrix(readBin(file.path(arguments[1], "y"), "double", n * m), n, m))
x <- readBin(file.path(arguments[1], "x"), "double", n)
full <- model.matrix(~ x)

tested <- function(method) {
  found <- sva(y, full, full[, 1, drop = FALSE], n.sv = k, method = method)$sv
  topTable(eBayes(lmFit(y, cbind(full, found))), coef = "x", number = Inf)
}
jobs <- list(
  count = function() list(num.sv(y, full), svd(y - y %*% full %*% solve(crossprod(full), t(full)))),
  irw = function() tested("irw"),
  twostep = function() tested("two-step")
)
for (name in arguments[-(1:4)]) {
  seconds <- system.time(capture.output(invisible(jobs[[name]]())))[["elapsed"]]
  cat("@", name, seconds, "\n")
}
