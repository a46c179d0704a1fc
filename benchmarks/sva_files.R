# The usual script: read a matrix and a sample table, run sva and limma, write the results. Counts go through voom.
# Arguments: matrix, sample table, primary variable, output file.
suppressMessages({library(sva); library(edgeR)})
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.delim(arguments[1], row.names = 1, check.names = FALSE))
samples <- read.delim(arguments[2], row.names = 1)[colnames(y), , drop = FALSE]
start <- proc.time()[["elapsed"]]
full <- model.matrix(reformulate(arguments[3]), samples)
counts <- all(y == round(y))
if (counts) y <- calcNormFactors(DGEList(y[filterByExpr(y, full), ]))
columns <- cbind(full, sva(if (counts) cpm(y, log = TRUE) else y, full, full[, 1, drop = FALSE])$sv)
fitted <- eBayes(lmFit(if (counts) voom(y, columns) else y, columns))
cat("\n@ fitting", proc.time()[["elapsed"]] - start, "\n")
write.table(topTable(fitted, coef = 2:ncol(full), number = Inf), arguments[4], sep = "\t")
cat("@ whole", proc.time()[["elapsed"]], "\n")
