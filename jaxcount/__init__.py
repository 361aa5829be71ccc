"""Network sizes, hidden group sizes and overdispersion from "How many X's do you know?" surveys."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxcount.common import forks  # noqa: F401  (it must see every fork)

if TYPE_CHECKING:
    from jaxcount import core
    from jaxcount.api import compare, experiment, fit, fit_many, plan, scaleup, select, simulate
    from jaxcount.errors import InputError, SaveError
    from jaxcount.report import figures
    from jaxcount.survey.survey import Survey
    from jaxcount.workflows.result import Fit
    from jaxcount.workflows.sources import load
    from jaxcount.workflows.textbook import check_counts

__all__ = [
    "Fit",
    "InputError",
    "SaveError",
    "Survey",
    "check_counts",
    "compare",
    "core",
    "experiment",
    "figures",
    "fit",
    "fit_many",
    "load",
    "plan",
    "scaleup",
    "select",
    "simulate",
]

_MODULES = {"core": "core", "figures": "report.figures"}
_HOMES = {
    "Fit": "workflows.result",
    "InputError": "errors",
    "SaveError": "errors",
    "load": "workflows.sources",
    "Survey": "survey.survey",
    "check_counts": "workflows.textbook",
}


def __getattr__(name: str) -> Any:
    """Names are imported on first use, so that `jaxcount --help` does not wait for JAX."""
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("jaxcount")
    if name in _MODULES:
        return importlib.import_module(f"jaxcount.{_MODULES[name]}")
    if name in __all__:
        return getattr(importlib.import_module(f"jaxcount.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'jaxcount' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
