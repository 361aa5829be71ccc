"""Drawing a survey from a known truth."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxcount.analysis.heaping import heaping_table
from jaxcount.config.schema import (
    Config,
    GroupConfig,
    MixingConfig,
    ModelConfig,
    ScalingConfig,
    SimulateConfig,
    SurveyConfig,
)
from jaxcount.errors import InputError
from jaxcount.model import predictive
from jaxcount.model.answers import Answers
from jaxcount.model.arrays import Array, ByGroup, Covariates, Scalar
from jaxcount.model.families import Heaped
from jaxcount.model.layout import padded, rounded_up, with_dtype
from jaxcount.model.predictor import Point, expected_log_degree
from jaxcount.model.renormalise import Scaling, log_ties_per_degree, split_effects
from jaxcount.model.spec import ModelSpec
from jaxcount.model.terms.factors import Factors
from jaxcount.model.terms.mixing import TRAITS, Mixing
from jaxcount.model.values import Draws, Values
from jaxcount.model.variates import make_key
from jaxcount.problem.factor_count import most_factors
from jaxcount.problem.mixing_inputs import traits_of
from jaxcount.problem.model_choice import family_for, require_room_for_factors
from jaxcount.problem.planted_cells import AREA, WAVE, Cells
from jaxcount.problem.planted_members import member_settings, planted_members
from jaxcount.problem.planted_profiles import planted_profiles
from jaxcount.problem.recall import recalled
from jaxcount.problem.scale import Scale
from jaxcount.runtime.programs import call
from jaxcount.survey import limits
from jaxcount.survey.design_matrix import DesignMatrix, build_design
from jaxcount.survey.groups import groups_frame, read_groups
from jaxcount.survey.members import members_in
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.survey import Survey
from jaxcount.workflows.simulated import Simulation

_ROWS_AT_ONCE = 20_000


def _draw_block(
    spec: ModelSpec, seed: Array, block: Array, values: Values, overdispersion: ByGroup, typical: Scalar, x: Covariates
) -> tuple[Array, Values]:
    """Some respondents' counts, and the values with the rates and dispersions that gave them."""
    family = spec.family
    dispersion = family.guess_dispersion(typical, typical * jnp.exp(values.level), overdispersion)
    values = values.replace(log_rate=values.level - family.level_shift(dispersion), dispersion=dispersion)
    key = jax.random.fold_in(make_key(seed), block)
    return predictive.draw_table(key, family, Point(values, spec.predictor), x), values


def _draw_counts(
    spec: ModelSpec, truth: Draws, overdispersion: np.ndarray, typical: float, x: np.ndarray, seed: int, first: int
) -> tuple[np.ndarray, Draws]:
    """`first` is the number of rows that have been drawn before these."""
    n, k = len(x), len(overdispersion)
    rows, blocks = min(rounded_up(n, 4, 64), _ROWS_AT_ONCE), []
    for start in range(0, n, rows):
        values = Values(truth) | {name: padded(truth[name][start : start + rows], rows) for name in spec.of_respondents}
        inputs = with_dtype((values, overdispersion, float(typical), padded(x[start : start + rows], rows)), np.float32)
        counts, values = call(
            _draw_block, (spec,), np.uint32(seed), np.int32(first + start), *inputs, quick_compile=n * k < 1e6
        )
        blocks.append(counts[: n - start])
    return np.concatenate(blocks), truth.replace(
        log_rate=np.asarray(values.log_rate), dispersion=np.asarray(values.dispersion)
    )


def _draw_cells(
    spec: ModelSpec,
    cells: Cells,
    truth: Draws,
    reports: Callable[[np.ndarray], np.ndarray],
    overdispersion: np.ndarray,
    x: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, Draws]:
    """`reports` turns each group's commonness into the factor on its ties."""
    counts, drawn = np.zeros((len(x), len(overdispersion)), np.float32), 0
    for cell in cells:
        own = truth | {name: truth[name][cell.rows] for name in spec.of_respondents}
        own = own.replace(level=own.level + np.log(reports(cell.commonness) * cell.drift))
        typical = cells.settings.median_degree
        counts[cell.rows], own = _draw_counts(spec, own, overdispersion, typical, x[cell.rows], seed, drawn)
        drawn += len(cell.rows)
    return counts, truth.replace(log_rate=own.log_rate + truth.level - own.level, dispersion=own.dispersion)


def _log_uniform(generator: np.random.Generator, ends: tuple[float, float], count: int) -> np.ndarray:
    return np.exp(generator.uniform(np.log(min(ends)), np.log(max(ends)), count))


def _groups(
    config: Config, settings: SimulateConfig, generator: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray, float]:
    """The config's own groups if it names any; their true prevalences; and the population."""
    if isinstance(config.survey.population, dict):
        raise InputError("survey.population: a simulated survey has the same in every wave. Give one number.")
    population = config.survey.population or settings.population
    named = read_groups(config.survey) if config.survey.groups else {}
    count = len(named) or settings.groups
    limits.require_table_within(settings.respondents * settings.waves, count, "simulate")
    prevalence = np.round(_log_uniform(generator, settings.prevalence, count) * population).clip(1) / population
    if not named:
        hidden = max(count // 6, 1) if settings.hidden is None else settings.hidden
        if hidden > count:
            raise InputError(f"simulate.hidden: {hidden} is more than the {count} groups. Lower it.")
        named = {f"known_{k + 1}": GroupConfig(size=round(prevalence[k] * population)) for k in range(count - hidden)}
        named |= {f"hidden_{k + 1}": GroupConfig(kind="hidden") for k in range(hidden)}
    groups = groups_frame(named, population)
    return groups, groups.known_share.fillna(pd.Series(prevalence, groups.index)).to_numpy(), population


def _covariates(count: int, n: int, generator: np.random.Generator) -> dict[str, pd.Series]:
    """Sex and age, and then 0/1 and normal columns by turns."""
    columns: dict[str, pd.Categorical | np.ndarray] = {
        "sex": pd.Categorical.from_codes(generator.integers(2, size=n), pd.Index(["female", "male"])),
        "age": generator.integers(18, 80, n).astype(float),
    }
    for j in range(3, count + 1):
        columns[f"x{j}"] = (generator.random(n) < 0.4) * 1.0 if j % 2 else generator.standard_normal(n).round(3)
    return {name: pd.Series(values, name=name) for name, values in list(columns.items())[:count]}


def _block_correlation(count: int, strength: float) -> np.ndarray:
    """Groups go together in threes, with every other three left alone."""
    block = np.arange(count) // 3
    return np.where(np.eye(count, dtype=bool), 1, strength * ((block[:, None] == block) & (block % 2 == 0)))


def _true_values(
    spec: ModelSpec, settings: SimulateConfig, x: np.ndarray, prevalence: np.ndarray, generator: np.random.Generator
) -> tuple[Draws, np.ndarray]:
    """And each group's share of all ties: its prevalence, apart from the error with which it is reported."""
    (n, p), k = x.shape, len(prevalence)
    degree_effect = generator.normal(0, 0.25, (p,))
    size = settings.effect_size * generator.choice([-1, 1], (k, p)) * generator.uniform(0.5, 1.5, (k, p))
    truth = Draws(
        mu_degree=np.array(np.log(settings.median_degree)),
        degree_effect=degree_effect,
        group_effect=size * (generator.random((k, p)) < settings.effect_share),
        level=np.zeros(k),
    )
    sigma_degree = settings.sigma_degree if spec.degrees.vary else 0
    log_degree = np.asarray(expected_log_degree(truth, x)) + sigma_degree * generator.standard_normal(n)
    shares = prevalence * np.exp(settings.reporting_error * generator.standard_normal(k))
    own_generator = generator.spawn(1)[0]  # so that a further part leaves the rest of the truth alone
    for parameter in spec.parameters:
        if parameter.simulated is not None:
            shape = [len(axis.labels) or k for axis in parameter.axes]
            truth |= {parameter.name: own_generator.uniform(*parameter.simulated, shape)}
    if spec.factors is not None:
        truth |= {
            "loading": settings.factor_scale * own_generator.standard_normal((k, spec.factors.rank)),
            "score": own_generator.standard_normal((n, spec.factors.rank)),
        }
    if "correlation" in spec.kept:
        truth = truth.replace(correlation=_block_correlation(k, settings.correlation))
    degree = np.exp(log_degree)
    ties = degree @ np.broadcast_to(np.exp(spec.unmixed.log_mean(truth, x)), (n, k))
    level = np.log(shares * degree.sum() / ties)
    return truth.replace(log_degree=log_degree, level=level, sigma_degree=np.array(sigma_degree, float)), shares


def _true_effects(truth: Draws, scaling: Scaling, design: DesignMatrix, groups: pd.Index) -> pd.DataFrame:
    owners = np.repeat(["", *groups], len(design.names))
    effects = np.vstack(split_effects(scaling, truth.degree_effect, truth.group_effect)) / design.scale
    kinds, covariates = np.where(owners == "", "degree", "group"), design.names * (len(groups) + 1)
    return pd.DataFrame({"kind": kinds, "group": owners, "covariate": covariates, "effect": effects.ravel()})


def simulate(config: Config) -> Simulation:
    settings, chosen, parts = config.simulate or SimulateConfig(), config.simulated_family(), config.simulated_parts()
    family = family_for(chosen, "simulate")
    spec = ModelSpec(Heaped(family) if parts["heaping"] else family)
    # With `survey.heaping: false`, a plain model can be tried on rounded answers.
    allows = parts["heaping"] if config.survey.heaping is None else config.survey.heaping
    seed = config.sampler.seed if settings.seed is None else settings.seed
    generator, n = np.random.default_rng([seed, 4]), settings.respondents * settings.waves
    groups, prevalence, population = _groups(config, settings, generator)
    covariates = _covariates(max(settings.covariates, TRAITS * parts["mixing"]), n, generator)
    with_effects, hidden = list(covariates)[: settings.covariates], groups.known_share.isna().to_numpy()
    cells = Cells.of(settings, hidden, np.random.default_rng([seed, 6]))
    person, waves = cells.person, cells.waves(groups, population)
    covariates = {name: own.iloc[person].reset_index(drop=True) for name, own in covariates.items()} | cells.columns()
    ids = (person + 1).astype(str).astype(object)
    no_answers = Answers(np.zeros((n, 0)), np.zeros((n, 0)))
    reading = SurveyConfig(population=population, heaping=allows or None, wave=WAVE if waves else None)
    survey = Survey(
        ids, groups, no_answers, reading, covariates, heaped=tuple(groups.index) if allows else (), waves=waves
    )
    design = build_design(survey, ModelConfig(degree_covariates=with_effects))
    rows, makeup = design.x, None
    if parts["mixing"]:
        cuts, own_generator = (config.model.mixing or MixingConfig()).makeup_ages, np.random.default_rng([seed, 5])
        whole, given, makeup = planted_profiles(groups, prevalence * population, population, cuts, own_generator)
        survey = replace(survey, demography=given)
        spec = replace(spec, further_terms=(Mixing.of(whole.ages, whole.everyone, whole.members),))
        rows = np.hstack([rows, traits_of(survey, MixingConfig())])
    if asked := config.model.factors if settings.factors is None else settings.factors:
        factors = Factors(most_factors(len(groups)) if asked == "auto" else asked)
        spec = replace(spec, further_terms=(*spec.further_terms, factors))
    require_room_for_factors(spec, n, len(groups), "simulate")

    reported = recalled(prevalence) if parts["recall"] else prevalence
    truth, shares = _true_values(spec, settings, design.x, reported, generator)
    overdispersion = _log_uniform(generator, settings.overdispersion, len(groups)).clip(1 + 1e-6)
    truth |= {name: truth[name][person] for name in spec.of_respondents}
    truth = truth.replace(log_degree=truth.log_degree + np.log(cells.degree)[cells.wave])

    def reports(commonness: np.ndarray) -> np.ndarray:
        factor = recalled(prevalence * commonness) / reported if parts["recall"] else commonness
        return factor * np.where(hidden, settings.transmission_rate * settings.degree_ratio, 1)

    counts, truth = _draw_cells(spec, cells, truth, reports, overdispersion, rows, seed)

    scaling = Scale.checked(groups, ScalingConfig()).scaling()
    log_ties = truth.log_degree + spec.beyond_alpha(truth) + log_ties_per_degree(scaling, spec.unmixed, truth, design.x)
    by_group = spec.report(truth.replace(log_degree_mean=truth.mu_degree))
    heaping = heaping_table(Draws(by_group).at(np.newaxis))
    true_groups = pd.DataFrame({"group": groups.index, "size": prevalence * population, "prevalence": prevalence})
    correlation = None
    if "correlation" in by_group:
        correlation = pd.DataFrame(by_group["correlation"], groups.index, groups.index.rename(None)).reset_index()
    model: dict[str, object] = {key: value for key, value in chosen.items() if value}
    if with_effects:
        model |= {"degree_covariates": with_effects, "group_covariates": with_effects}
    model |= {key: True for key in ("mixing", "recall") if parts[key]}
    model |= {"factors": spec.factors.rank} if spec.factors else {}
    if settings.areas > 1:
        model |= {"by": AREA, "pool": True, "domains": dict.fromkeys(cells.area_names, population / settings.areas)}
    degree = np.exp(log_ties) / shares[scaling.members].sum()
    due = degree[-settings.respondents :].mean() * reported[~hidden].sum()
    survey, members = _with_members(survey, settings, due, np.random.default_rng([seed, 7]))
    model |= {"bias": {group: {"members": {}} for group in members}} if members else {}
    return Simulation(
        survey=replace(survey, answers=_recorded(counts, settings, generator)),
        groups=true_groups.assign(**{name: by_group[name] for name in spec.family.reported_by_group}),
        respondents=pd.DataFrame({**survey.identifiers(), "degree": degree}),
        effects=_true_effects(truth, scaling, design, groups.index),
        correlation=correlation,
        heaping=None if heaping is None else heaping.drop(columns=["low", "high"]),
        makeup=makeup,
        domains=cells.true_domains(groups.index, prevalence, population),
        changes=cells.true_changes(groups.index),
        members=members,
        model=model,
    )


def _with_members(
    survey: Survey, settings: SimulateConfig, due: float, generator: np.random.Generator
) -> tuple[Survey, dict[str, pd.DataFrame]]:
    """A sample of each hidden group, who are asked about the known groups."""
    tables, samples, groups = {}, {}, survey.groups
    probe_size = min(groups.known_size.sum(), survey.population or 0)
    if settings.members and not probe_size:
        raise InputError("simulate.members are asked about the groups of known size, and there is none.")
    for number, group in enumerate(groups.index[groups.known_share.isna()] if settings.members else (), 1):
        tables[group] = planted_members(settings, due * probe_size / groups.known_size.sum(), generator)
        reading = member_settings(settings, f"members_{number}.csv", probe_size)
        samples[group] = members_in(Sheet.from_frame(tables[group], "simulate.members"), reading, "simulate")
    return replace(survey, members=samples), tables


def _recorded(counts: np.ndarray, settings: SimulateConfig, generator: np.random.Generator) -> Answers:
    """`ranges` lists where each range starts: [2, 6, 11] gives 0, 1, 2-5, 6-10 and 11+."""
    if counts.max() > limits.ANSWER:
        raise InputError(
            f"simulate: these settings give answers over {limits.ANSWER:,}. Lower the degree or the prevalence."
        )
    answers = Answers(counts, counts)
    if settings.ranges:
        starts = np.unique(settings.ranges).astype(np.float32)
        which = np.searchsorted(starts, counts, "right") - 1
        stops = np.append(starts[1:] - 1, np.float32(np.inf))
        answers = Answers(np.where(which < 0, counts, starts[which]), np.where(which < 0, counts, stops[which]))
    if not settings.missing:
        return answers
    gaps = generator.random(counts.shape, np.float32) < settings.missing
    gaps[gaps.all(1), 0] = False
    return answers.without(gaps)
