"""Which taxa does a treatment change? Takes a sheet of counts with a column ``treatment``."""

import sys

import polyax as px

counts = px.data.read_counts(sys.argv[1])
fit = px.fit(px.models.DMRegression("~ treatment", sparse=True), counts)
print(fit)
fit.report("microbiome.html")
fit.export("microbiome")
