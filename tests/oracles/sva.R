# Freezes what sva and limma make of one simulated input. Run through inputs.py.
suppressMessages({library(sva); library(limma)})
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.table(file.path(arguments[1], "matrix.txt")))
samples <- read.table(file.path(arguments[1], "samples.txt"), col.names = c("x", "age"))
full <- model.matrix(~ age + x, samples)
null <- model.matrix(~ age, samples)

set.seed(1)
moderated <- eBayes(lmFit(y, full))
invisible(capture.output(found <- list(
  permutation = num.sv(y, full, method = "be"),
  leek = num.sv(y, full, method = "leek"),
  irw = sva(y, full, null, n.sv = 3, method = "irw")$sv,
  twostep = sva(y, full, null, n.sv = 3, method = "two-step")$sv,
  moderated_p = moderated$p.value[1:50, "x"]
)))
fields <- vapply(found, function(values) paste(signif(values, 10), collapse = ", "), "")
writeLines(c("{", paste0('  "', names(found), '": [', fields, "]", collapse = ",\n"), "}"), arguments[2])
