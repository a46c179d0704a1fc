# Times one peer on a binary matrix. Arguments: folder, samples, features, then lmer or voom.
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2]); m <- as.integer(arguments[3])
y <- t(matrix(readBin(file.path(arguments[1], "y"), "double", n * m), n, m))
x <- readBin(file.path(arguments[1], "x"), "double", n)

if (arguments[4] == "lmer") {
  suppressMessages(library(lmerTest))
  donor <- factor((seq_len(n) - 1) %/% 3)
  one <- function(row) coef(summary(suppressMessages(lmer(y[row, ] ~ x + (1 | donor)))))
  invisible(one(1))
  # The time for all features is scaled up from a hundred.
  seconds <- system.time(for (row in 1:100) one(row))[["elapsed"]] * m / 100
} else {
  suppressMessages(library(edgeR))
  design <- model.matrix(~ x)
  seconds <- system.time({
    counts <- DGEList(y)
    counts <- calcNormFactors(counts[filterByExpr(counts, design), ])
    topTable(eBayes(lmFit(voom(counts, design), design)), coef = "x", number = Inf)
  })[["elapsed"]]
}
cat("@ seconds", seconds, "\n")
