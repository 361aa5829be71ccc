"""Teo and others' leave-one-out estimates beside the Poisson family's: python singapore_hold_out.py CONFIG
validation.csv"""

import sys

import numpy as np
import pandas as pd

import jaxcount as jc

published = pd.read_csv(sys.argv[2])
fit = jc.fit(sys.argv[1], family="poisson", progress=False)
known = fit.groups.dropna(subset="known_size").set_index("known_size").loc[published.real]
paper = [30423, 41251, 9463, 21621, 11283, 38808, 55000, 30292, 27971, 59800]  # the ten groups of their main analysis
for name, groups in (("all 19 known groups", known.group.tolist()), ("the paper's ten", known.group[paper].tolist())):
    ours = fit.rescale(groups=groups).groups.set_index("group")["size"][known.group].to_numpy()
    inside = (published.cril <= ours) & (ours <= published.criu)
    print(
        f"scaled on {name}: {inside.sum()} of {len(inside)} inside; ratios "
        f"{np.round(ours / published['median'], 2).tolist()}"
    )
