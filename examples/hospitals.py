"""Which hospitals are alike? Takes a table with the columns ``hospital`` and ``weeks``."""

import sys

import polyax as px

births = px.data.read_table(sys.argv[1])
fit = px.fit(px.models.CommonAtoms(group="hospital", columns=["weeks"]), births)
print(fit, fit.group_similarity().round(2), sep="\n")
fit.report("hospitals.html")
