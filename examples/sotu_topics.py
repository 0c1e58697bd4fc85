"""Which themes of the State of the Union go together, and how does each party use them?"""

import polyax as px

corpus = px.data.load_example("sotu")
fit = px.fit(px.models.CTM(num_topics=20), corpus, seed=0)
print(fit)

names = fit.top_words(3).agg(" ".join, axis=1)
print(fit.correlations().head(8).rename(index=names).round(2))

modern = corpus.metadata["year"] >= 1945
by_party = fit.doc_topic.to_pandas()[modern].groupby(corpus.metadata["party"]).mean()
print(by_party.rename(columns=names).T.round(3))
