"""The table of domains: each one's sizes, direct or pooled, and its ratio to the nation."""

import numpy as np
import pandas as pd

from jaxcount.analysis.design.sampling_error import SCORES, Sampled
from jaxcount.analysis.sizes.measuring import Measured
from jaxcount.analysis.sizes.plausibility import require_prevalences
from jaxcount.analysis.sizes.pooling import Areas
from jaxcount.analysis.sizes.ratios import ratio_columns, sampling_limits, with_drift
from jaxcount.analysis.sizes.tables import Uncertainty, describe_groups, share_columns, within_nation
from jaxcount.config.schema import Config


def domain_table(
    measured: Measured, uncertainty: Uncertainty, national: np.ndarray, denominators: np.ndarray, config: Config
) -> pd.DataFrame:
    """`national` holds the nation's rows of prevalences, and `denominators` its own."""
    wave, regions, pool = measured.wave, measured.regions, config.estimates.pool
    domains, ties = wave.domains, measured.nation.ties
    assert domains is not None
    areas, parts = Areas(regions, measured.prevalence), domains.parts(wave.survey.weights)
    reaches = areas.drift_reaches(np.array([region.expected for region in regions]) / ties.mean)
    estimates = [region.prevalence for region in regions]
    if pool:
        total = 1 / domains.share.sum() if domains.divide_nation else 1 if np.isnan(domains.share).any() else None
        estimates = areas.pooled(parts, total)

    columns: list[dict[str, np.ndarray]] = []
    for region, own, share, part in zip(regions, estimates, domains.share, parts, strict=True):
        domain, positive = region.domain, region.tally.positive * region.asked
        if pool:
            rows = uncertainty.rows(
                own, ties.tally.positive, _drifting(own, np.nan_to_num(reaches) * np.sqrt(1 - part))
            )
        else:
            rows = uncertainty.rows(own, positive)
        if domains.are_parts:
            rows = within_nation(rows, national, share)
        place = f"estimates.domains.{domain.name}"
        require_prevalences(rows[:, 0], wave.scale, domain.population, domain.denominators, config, place)
        found = {
            "domain": np.full(len(rows), domain.name, object),
            **describe_groups(domain.scale, region.tally.answered, positive),
            **uncertainty.table(rows, own, domain.population, domain.denominators),
            **share_columns(region.tie_shares),
            "own_known_sizes": np.full(len(rows), domain.own_sizes),
        }
        if not domain.own_sizes:
            found["known_size"] = found["known_share"] = np.full(len(rows), np.nan)
        if pool:
            direct = uncertainty.middle(region.prevalence.estimate)
            found["direct_size"] = direct * (domain.population or np.nan)
            found["direct_prevalence"] = np.where(
                domain.denominators > 0, found["direct_size"] / domain.denominators, direct
            )
            found["predicted"] = np.isnan(region.prevalence.estimate)
        columns.append(found)
    table = pd.DataFrame({name: np.concatenate([found[name] for found in columns]) for name in columns[0]})

    # Where both have a denominator of their own, the prevalences to compare are against those.
    own_parts = np.array([region.domain.denominators / (region.domain.population or np.nan) for region in regions])
    bases = np.nan_to_num(denominators / (wave.survey.population or np.nan) / own_parts, nan=1)
    full, sampling = _ratios(estimates, parts, measured.prevalence.estimate, reaches) * bases[..., None]
    return table.assign(**ratio_columns(full, sampling, "ratio_sampling"))


def _drifting(own: Sampled, reach: np.ndarray) -> Sampled:
    """With the part of the reporting error that is an area's own."""
    centre = own.estimate[:, None]
    steps = np.log(own.quantiles / centre)
    wider = centre * np.exp(np.sign(SCORES) * np.hypot(steps, reach[:, None] * SCORES / 1.96))
    return own._replace(quantiles=np.where(centre > 0, np.sort(wider, axis=1), own.quantiles))


def _ratios(estimates: list[Sampled], parts: np.ndarray, national: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """With drift and without, areas × groups × (the ratio to the nation and its limits).

    The nation holds the area itself, so the limits are found against all the others, and then put in its terms.
    """
    limits = np.array([own.limits for own in estimates])
    shares = (parts[:, None] * ~np.isnan(limits[..., 0]))[..., None]
    shares = shares / shares.sum(0)
    weighted = np.nan_to_num(shares * limits[..., :1])
    squares = np.nan_to_num(shares * (limits[..., 1:] - limits[..., :1])) ** 2
    others, spread = np.maximum(weighted.sum(0) - weighted, 0), np.sqrt(np.maximum(squares.sum(0) - squares, 0))
    rest = np.concatenate([others, others + spread * [-1, 1]], -1) / (1 - shares)
    sampling = sampling_limits(limits, rest)
    exposure = 1 + ((shares**2).sum(0) - shares**2) / (1 - shares) ** 2  # the others drift too
    against_rest = np.array([with_drift(sampling, reaches * np.sqrt(exposure[..., 0])), sampling])
    ratios = 1 / (shares + (1 - shares) / against_rest) * weighted.sum(0) / national[:, None]
    ratios[..., 0] = limits[..., 0] / national
    return ratios
