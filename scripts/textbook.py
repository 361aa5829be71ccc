"""The textbook predictive check: python scripts/textbook.py [FIGURE.png]"""

import sys

import jaxcount as jc

check = jc.check_counts([1, 2, 0, 4, 8], shape=1, rate=0.1)
print("posterior:", check.posterior)
print("log evidence:", round(check.log_evidence, 3))
print("95% interval:", check.interval, "and by simulation", check.simulated_interval)
print("outside it:", check.outside)
check.figure().savefig(sys.argv[1] if len(sys.argv) > 1 else "textbook.png", dpi=110)
