"""Gestational age by hospital and against DDE, from the Collaborative Perinatal Project.

    python examples/gestation.py cpp.csv gestation.png

The table is `CPP` of the R package BNPmix (Longnecker et al. 2001). This needs matplotlib.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import polyax as px

births, weeks = px.data.read_table(sys.argv[1]), np.linspace(28, 46, 120)
hospitals = px.fit(px.models.CommonAtoms(group="hosp", columns=["gest"]), births)
print(hospitals, hospitals.group_similarity().round(2), sep="\n")
exposure = px.fit(px.models.DensityRegression("gest ~ dde", weights="~ dde"), births)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
densities = hospitals.density(weeks)
for _, members in hospitals.group_labels.groupby(hospitals.group_labels).groups.items():
    band = densities.loc[members[0]]
    left.plot(band["mean"], label=f"{members[0]}, like " + ", ".join(map(str, members[1:])))
    left.fill_between(weeks, band["lower"], band["upper"], alpha=0.2)
left.set(xlabel="gestational age, weeks", ylabel="density")
left.legend(title="hospital")

doses = np.linspace(5, 100, 30)
for level, band in exposure.quantile({"dde": doses}).groupby("quantile"):
    right.plot(doses, band["mean"], label=f"{level:.0%}")
    right.fill_between(doses, band["lower"], band["upper"], alpha=0.2)
right.set(xlabel="DDE in the mother's serum", ylabel="gestational age, weeks")
right.legend(title="quantile")
figure.savefig(sys.argv[2])
