# A whole analysis: ddecon run analysis.yaml
# Paths start from this file's folder, and any of them may be an s3:// URL. Leave out what you do not need.
data: expr.tsv.gz
samples: samples.csv
out: results
seed: 0

ingest:
  dtype: float32

fit:
  primary: disease
  adjust: age + C(plate)
  reference: {disease: healthy}
  method: robust
  factors: permutation

exports: [limma, deseq2]

adjust: true

sembap:
  graph: pathway.tsv
  group: disease

compute:
  cluster: laptop
