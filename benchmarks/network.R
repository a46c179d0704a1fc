# Times one R peer on the matrices in a folder: Rscript network.R shipley|congraph|glasso FOLDER SAMPLES
suppressMessages({library(ggm); library(glasso)})
arguments <- commandArgs(trailingOnly = TRUE)
task <- arguments[1]
n <- as.numeric(arguments[3])

square <- function(name) {
  path <- file.path(arguments[2], name)
  values <- readBin(path, "double", file.size(path) / 8)
  labels <- paste0("v", seq_len(sqrt(length(values))))
  matrix(values, length(labels), byrow = TRUE, dimnames = list(labels, labels))
}
report <- function(name, value) cat("@", name, format(value, digits = 15), "\n")
s <- square("s")
graph <- square("graph")

seconds <- system.time(fit <- switch(task,
  shipley = shipley.test(graph, s, n),
  congraph = fitConGraph(graph, s, n),
  glasso = glasso(s, sqrt(log(nrow(s)) / n), zero = which(graph != 0, arr.ind = TRUE))
))[["elapsed"]]
report("seconds", seconds)
if (task == "shipley") report("tests", fit$df / 2)
if (task != "shipley") {
  precision <- if (task == "glasso") (fit$wi + t(fit$wi)) / 2 else solve(fit$Shat)
  writeBin(as.vector(precision), file.path(arguments[2], "precision"))
}
