"""What does each party talk about? Takes a CSV of speeches with a column ``party``."""

import sys

import polyax as px

corpus = px.data.read_texts(sys.argv[1])
fit = px.fit(px.models.CTM(num_topics=12, formula="~ party"), corpus)
print(fit)
fit.report("speeches.html")
