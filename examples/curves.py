"""Clusters of growth and weather curves, and three models of a motorcycle impact.

    python examples/curves.py FOLDER curves.png

The folder holds berkeley_growth.csv and canadian_weather.csv, in long form, from the R package fda
(Tuddenham and Snyder 1954; Ramsay and Silverman 2005), and mcycle.csv, from MASS (Silverman 1985).
This needs matplotlib.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import polyax as px

figure, axes = plt.subplot_mosaic("aaabbb;ccddee", figsize=(12, 8), layout="constrained")

for ax, name, y, time, group in [
    (axes["a"], "berkeley_growth", "height", "age", "child"),
    (axes["b"], "canadian_weather", "temperature", "day", "station"),
]:
    table = px.data.read_table(Path(sys.argv[1], f"{name}.csv"))
    fit = px.fit(px.models.DPCurves(f"{y} ~ {time}", group=group), table)
    print(fit)
    for subject, rows in table.groupby(group):
        ax.plot(rows[time], rows[y], color=f"C{fit.labels[subject]}", linewidth=0.4, alpha=0.4)
    for cluster, band in fit.curves().groupby("cluster"):
        size = (fit.labels == cluster).sum()
        ax.plot(band["mean"][cluster], color=f"C{cluster}", linewidth=2.5, label=size)
    ax.set(xlabel=time, ylabel=y, title=f"DPCurves, by {group}")
    ax.legend(title="cluster's size")

table, times = px.data.read_table(Path(sys.argv[1], "mcycle.csv")), np.linspace(2.4, 57.6, 120)
for ax, model in [
    (axes["c"], px.models.BasisRegression("accel ~ times")),
    (axes["d"], px.models.GPRegression("accel ~ times")),
    (axes["e"], px.models.DensityRegression("accel ~ times", weights="~ times")),
]:
    band = px.fit(model, table).predict({"times": times})
    ax.fill_between(times, band["predictive_lower"], band["predictive_upper"], color="0.88")
    ax.fill_between(times, band["lower"], band["upper"], color="C0", alpha=0.35)
    ax.plot(times, band["mean"])
    ax.plot(table["times"], table["accel"], "k.", markersize=3)
    ax.set(xlabel="time, ms", ylabel="acceleration, g", title=type(model).__name__, ylim=(-160, 90))
figure.savefig(sys.argv[2])
