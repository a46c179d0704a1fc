# limma, and sva + limma, on one study. Arguments: the matrix, the design with the tested column last, and an output.
suppressMessages({library(edgeR); library(sva)})
paths <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(paths[1], header = FALSE))
design <- as.matrix(read.csv(paths[2], header = FALSE))
tested <- ncol(design)
counts <- all(y == round(y))
if (counts) y <- calcNormFactors(DGEList(y))

limma_test <- function(columns) {
    fit <- eBayes(lmFit(if (counts) voom(y, columns) else y, columns))
    cbind(fit$coefficients[, tested], p.adjust(fit$p.value[, tested], "BH"))
}

set.seed(1)
logged <- if (counts) cpm(y, log = TRUE) else y
invisible(capture.output(factors <- sva(logged, design, design[, -tested, drop = FALSE])))
adjusted <- if (factors$n.sv) cbind(design, factors$sv) else design
write.table(cbind(limma_test(design), limma_test(adjusted)), paths[3], row.names = FALSE, col.names = FALSE)
