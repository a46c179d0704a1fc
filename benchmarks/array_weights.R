# limma with arrayWeights. Arguments: the matrix, the design with the tested column last, and an output.
suppressMessages(library(limma))
paths <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(paths[1], header = FALSE))
design <- as.matrix(read.csv(paths[2], header = FALSE))
fit <- eBayes(lmFit(y, design, weights = arrayWeights(y, design)))
write.table(p.adjust(fit$p.value[, ncol(design)], "BH"), paths[3], row.names = FALSE, col.names = FALSE)
