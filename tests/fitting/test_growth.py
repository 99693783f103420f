import torch

import pulsar_app as pa
from pulsar_app.fitting import growth
from pulsar_app.fitting.batches import ViewStore
from pulsar_app.fitting.table import in_morton_order, new_state


def state_of(positions, radius, device):
    positions = torch.as_tensor(positions, device=device)
    return new_state(positions, positions.new_full((len(positions),), radius), 0.9, torch.zeros_like(positions), 0)


def test_a_survey_finds_what_each_sphere_paints_and_which_float(wall, device):
    view = wall.test[0]
    backdrop = torch.cartesian_prod(torch.linspace(-2, 2, 20), torch.linspace(-2, 2, 20), torch.zeros(1))
    unseen, floater = [50.0, 0, 0], [0.4, 0.1, 3.2]
    state = state_of([unseen, floater, *backdrop.tolist()], 0.3, device)
    state[0, 3, 1] = -3
    (batch,) = ViewStore([view], [0], torch.ones(3, device=device)).in_order(1)
    found = growth.Survey(*growth.survey(state[0], 1, batch))

    spheres = pa.Spheres(state[0, :3].T, state[0, 3].exp(), torch.zeros(402, 3, device=device), 0.9)
    assert torch.isclose(found.weight.sum(), pa.render(spheres, view.camera, pa.AlphaBlend()).alpha.sum(), rtol=1e-3)
    assert found.weight[0] == found.error[0] == 0 and found.error[1] > 0
    assert found.close_weight.nonzero().tolist() == [[1]]


def test_ground_that_runs_up_to_the_camera_is_not_taken_for_floaters(wall):
    view = wall.test[0]
    ground = torch.cartesian_prod(torch.linspace(-9, 9, 90), torch.tensor([-0.4]), torch.linspace(-20, 4.5, 120))
    (batch,) = ViewStore([view], [0], torch.ones(3)).in_order(1)
    assert not growth.Survey(*growth.survey(state_of(ground, 0.2, "cpu")[0], 1, batch)).close_weight.any()


def test_regrowing_prunes_and_splits_the_worst_up_to_the_budget(device):
    state = state_of([[float(x), 0, 0] for x in range(6)], 0.1, device)
    state[0, 5, 5] = torch.nan
    weight, error, close = [0, 9, 9, 9, 9, 9], [0, 9, 1, 5, 2, 9], [0, 9, 4, 0, 0, 0]
    found = growth.Survey(*torch.tensor([weight, error, close], dtype=torch.float32, device=device))
    grown = growth.regrow(state, found, 1, 4, torch.Generator(device))[0].cpu()
    assert sorted(grown[0].round().tolist()) == [2, 3, 3, 4]
    children = grown[:, grown[0].round() == 3]
    assert torch.allclose(children[:3].mean(1), torch.tensor([3.0, 0, 0]), atol=1e-6)
    assert (children[3].exp() < 0.1).all() and not torch.equal(*children.T)


def test_morton_order_keeps_every_sphere_and_brings_neighbours_together(device):
    state = state_of(torch.rand(4000, 3), 0.1, device)
    ordered = in_morton_order(state)
    assert torch.equal(ordered.sort(2).values, state.sort(2).values)
    assert ordered[0, :3].diff().norm(dim=0).mean() < 0.2 * state[0, :3].diff().norm(dim=0).mean()
