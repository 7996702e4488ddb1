"""Small mistakes that would otherwise give a plausible wrong number."""

import numpy as np
import pandas as pd
import pytest

import moran


def test_a_vectorized_function_may_not_share_one_draw():
    model = moran.DiscreteModel(0.0, moran.vectorized(lambda x, rng: x + rng.normal()))
    with pytest.raises(ValueError, match="one draw for all"):
        moran.simulate(model, 1)


def test_a_vectorized_function_may_not_sum_over_particles():
    potential = moran.vectorized(lambda x: np.sum(x**2))
    with pytest.raises(ValueError, match="mixes the particles"):
        moran.simulate(moran.FeynmanKac(moran.Diffusion(0, 1, [0.0, 0.0]), potential), 1, dt=0.5)


def test_a_density_with_the_reading_first_is_refused():
    with pytest.raises(ValueError, match="state comes first"):
        moran.Readings(lambda y, x: -((y - 2 * x) ** 2))


@pytest.mark.parametrize(
    "chain",
    [
        moran.FiniteChain(lambda up=1.0: [[-up, up], [2, -2]], [0.5, 0.5]),
        moran.DiscreteModel.from_matrices([1, 0], np.eye(2)),
    ],
)
def test_a_semigroup_starts_from_states_that_exist(chain):
    with pytest.raises(ValueError, match="from 0 to 1"):
        moran.semigroup(chain, lambda x: x, [2, -1], 1)


def test_inputs_that_no_function_takes_are_refused():
    model = moran.Diffusion(lambda x, rain=0.0: rain, 0, 0.0)
    with pytest.raises(ValueError, match="Rain"):
        moran.simulate(model, 2, dt=1, inputs=pd.DataFrame({"Rain": [4.0]}, index=[0.0]))


def test_a_guide_with_a_branch_cut_changes_no_meaning():
    guide = lambda x: 0.3 * np.arctan2(x[1], x[0])
    model = moran.FeynmanKac(moran.Diffusion(0, 1, [-1, 0.1]), log_guide=guide)
    end = moran.simulate(model, 1, dt=0.05, seed=0).isel(time=-1)
    assert abs(end.log_z) < 4 * end.log_z_se < 0.2


def test_a_run_cannot_resume_under_another_guide():
    model = moran.FeynmanKac(moran.Diffusion(0, 1, 0.0), log_guide=lambda x, g=0.8: g * x)
    first = moran.simulate(model, 1, dt=0.1, keep="state", seed=1)
    with pytest.raises(ValueError, match="guide"):
        moran.simulate(model, 2, resume=first, params={"g": 0.1})


def test_a_queue_without_a_spectral_gap_gets_no_false_bound():
    """With this seed the pilot is satisfied by luck, and only a later run collapses."""
    queue = moran.FeynmanKac(moran.JumpProcess([1.0, 4.0], [1, -1], 1), domain=lambda x: x > 0)
    with pytest.raises(ValueError, match=r"spectral gap|time_limit"):
        moran.eigenvalue(queue, atol=0.02, seed=3, time_limit=3)


GAUGE = moran.Readings.gaussian(lambda x: x, 1.0)
WALK = moran.Diffusion(0, 1, 0.0)


@pytest.mark.parametrize("wrong", [GAUGE, moran.Diffusion, "walk"])
def test_only_a_process_will_do_for_a_process(wrong):
    for call in (
        moran.FeynmanKac,
        lambda process: moran.discretize(process, 0.1),
        lambda process: moran.simulate(process, 1, dt=0.1),
        lambda process: moran.lyapunov(process, t_end=1, dt=0.1),
    ):
        with pytest.raises(TypeError, match="must be a process"):
            call(wrong)


def test_discretize_checks_its_observations_as_a_filter_does():
    with pytest.raises(TypeError, match="observation must be Readings"):
        moran.discretize(WALK, 0.1, observation=np.sin, data=([1], [1]))
    with pytest.raises(ValueError, match="as many records"):
        moran.discretize(WALK, 0.1, observation=[GAUGE, GAUGE], data=[([1], [1])])


def test_a_semigroup_gives_each_kind_of_warning_once():
    model = moran.FeynmanKac(moran.Diffusion(0, 1, 0.5), domain=lambda x: np.floor(x) == 0)
    with pytest.warns(moran.ReliabilityWarning) as issued:
        moran.semigroup(model, 1, [0.4, 0.6], 1e5, dt=1e4, n_particles=20, seed=1)
    first, second = (str(each.message) for each in issued)
    assert "grid times only" in first and "weight zero" in second


def test_an_output_may_not_take_the_name_of_the_local_clock():
    with pytest.raises(ValueError, match="local_time"):
        moran.particle_filter(WALK, GAUGE, ([1], [1]), t_start=0, observe={"local_time": np.sin})


def test_the_quantity_of_large_deviations_may_not_read_the_population():
    density = lambda x, law: x - law.mean(lambda y: y)
    with pytest.raises(ValueError, match="density takes `law`"):
        moran.large_deviations(WALK, 1, density=density, t_end=10, dt=0.1)
    with pytest.raises(ValueError, match="current takes `law`"):
        moran.large_deviations(moran.JumpProcess([1.0], [1], 0), 1, current=density, t_end=10)


def test_an_output_like_the_state_has_its_dimensions_in_every_call():
    plane = moran.FeynmanKac(moran.Diffusion(lambda x: -x, 1, [0.0, 0.0]), lambda x: x @ x)
    segments = moran.discretize(plane, 0.25, substeps=2)
    options = {"observe": {"f": np.square}, "n_particles": 2000, "seed": 1}
    flow = moran.simulate(segments, 3, **options)
    limit = moran.eigenvalue(segments, t_end=64, **options)
    assert limit["f"].sizes == limit["f_h_se"].sizes == flow["f"].isel(time=0).sizes


def test_reset_is_checked_when_the_readings_are_stated():
    with pytest.raises(TypeError, match="reset must hold names or numbers"):
        moran.Readings.gaussian(lambda x: x, 1.0, reset=None)
