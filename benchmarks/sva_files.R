# The usual script: read a matrix and a sample table, run sva and limma, write the results.
# Arguments: matrix, sample table, primary variable, output file.
suppressMessages({library(sva); library(limma)})
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.delim(arguments[1], row.names = 1, check.names = FALSE))
samples <- read.delim(arguments[2], row.names = 1)[colnames(y), , drop = FALSE]
full <- model.matrix(reformulate(arguments[3]), samples)
found <- sva(y, full, full[, 1, drop = FALSE])$sv
fitted <- eBayes(lmFit(y, cbind(full, found)))
write.table(topTable(fitted, coef = 2:ncol(full), number = Inf), arguments[4], sep = "\t")
