"""Does the comparison of families pick the one that made the survey?"""

import argparse
import tempfile

import jaxcount as jc
from jaxcount.config.loading import load_config

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("config", help="an experiment whose grid lists the families, such as configs/families.yaml")
parser.add_argument("--respondents", type=int, default=500)
parser.add_argument("--draws", type=int, default=200)
parser.add_argument("--made-by", nargs="+", metavar="FAMILY", help="by default, each family in turn")
arguments = parser.parse_args()

config = load_config(arguments.config)
for family in arguments.made_by or config.grid["model.family"]:
    settings = {"prevalence": (0.004, 0.04), "overdispersion": (3, 25), "correlation": 0.7, "median_degree": 150}
    survey = jc.simulate(respondents=arguments.respondents, groups=8, family=family, **settings).survey
    with tempfile.TemporaryDirectory() as out:
        table = jc.experiment(survey, out, grid=config.grid, draws=arguments.draws, progress=False).sort_values("rank")
    ranking = ", ".join(
        f"{name} {row.elpd_diff:.0f} ± {row.elpd_diff_se:.0f}"
        for name, row in table.set_index("model.family").iterrows()
    )
    print(f"made by {family}: {ranking}", flush=True)
