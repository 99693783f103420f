"""Scenes in the terms of PyTorch3D's Pulsar, as keywords for the jobs in peer.py."""

import torch
from scipy.spatial.transform import Rotation


def case(
    entries=8,
    *,
    right=False,
    ortho=False,
    views=0,
    count=40,
    channels=3,
    size=(96, 72),
    setup=(),
    solid=False,
    **options,
):
    """Spheres of 3 to 9 px in radius, before a camera that is moved and turned."""
    generator = torch.Generator().manual_seed(entries + count)

    def uniform(low, high, *shape):
        return low + (high - low) * torch.rand(views or 1, *shape, generator=generator)

    turn, eye = uniform(-0.4, 0.4, 3), uniform(-1, 1, 3)
    matrix = torch.tensor(Rotation.from_rotvec(turn.numpy()).as_matrix(), dtype=torch.float32)
    local = uniform(-5, 5, count, 3) + torch.tensor([0, 0, -30 if right else 30])
    rows = (matrix[:, :2] * 1.5).flatten(1) + uniform(0, 0.02, 6)  # not orthonormal as given
    lens = torch.tensor([0.0, 12] if ortho else [5.0, 2]).expand(len(eye), 2)
    offset = torch.tensor([4.7, -3.6]).expand(len(eye), 2)
    tensors = {
        "vert_pos": local @ matrix.mT + eye[:, None],
        "vert_col": uniform(0, 1, count, channels),
        "vert_rad": uniform(0.45, 1, count),
        "opacity": uniform(0.8, 1, count)[:1].repeat(len(eye), 1),  # Pulsar reads only the first view's
        "cam_params": torch.cat([eye, turn if entries < 11 else rows, lens, offset], -1)[:, :entries],
    }
    if solid:
        del tensors["opacity"]
    projection = {"orthogonal_projection": ortho, "right_handed_system": right, "n_channels": channels}
    return {
        "setup": {"width": size[0], "height": size[1], "max_num_balls": count, **projection, **dict(setup)},
        "tensors": {name: tensor if views else tensor[0] for name, tensor in tensors.items()},
        "options": {"gamma": 0.1, "max_depth": 45.0, "percent_allowed_difference": 0.0, **options},
    }


PICTURES = {
    **{
        f"{entries}-{'right' if right else 'left'}-{'ortho' if ortho else 'pinhole'}": case(
            entries, right=right, ortho=ortho
        )
        for entries in (8, 10, 11, 13)
        for right in (False, True)
        for ortho in (False, True)
    },
    "batch": case(13, views=3),
    "batch-ortho": case(8, views=2, ortho=True, right=True),
    "rotated-position": case(first_R_then_T=True),
    "odd-size": case(10, size=(95, 71)),
    "odd-size-ortho": case(10, size=(95, 71), ortho=True),
    "tall": case(size=(72, 96)),
    "hard": case(gamma=1e-5),
    "sharp": case(gamma=1e-3),
    "soft": case(gamma=1.0),
    "dense": case(count=600),
    "dense-soft": case(count=600, gamma=1.0),
    "dense-skipping": case(count=600, gamma=1e-2, solid=True, percent_allowed_difference=0.01),
    "depth-range": case(min_depth=27.0, max_depth=32.0),
    "background": case(bg_col=torch.tensor([0.1, 0.5, 0.2]), setup={"background_normalized_depth": 0.3}),
    "one-channel": case(channels=1, setup={"n_track": 2}),
    "eight-channels": case(channels=8, setup={"n_track": 8}),
}


def descent(scene, steps=150, **noise_and_rate):
    """Each named tensor starts off by its noise and learns at its rate. Either may be a list, by entry."""
    generator = torch.Generator().manual_seed(2)
    start, rates = {}, {}
    for name, (noise, rate) in noise_and_rate.items():
        value = scene["tensors"][name]
        start[name] = value + torch.tensor(noise) * (2 * torch.rand(value.shape, generator=generator) - 1)
        if name in ("vert_col", "opacity"):
            start[name].clamp_(0, 1)
        rates[name] = torch.tensor(rate)
    return scene | {"start": start, "rates": rates, "steps": steps}


def _spheres_descent(scene, position_rate, steps=150):
    return descent(scene, steps, vert_pos=(0.3, position_rate), vert_rad=(0.15, position_rate / 4), vert_col=(0.3, 0.2))


def _camera_descent(scene, rate, lens_noise=0.0):
    entries = scene["tensors"]["cam_params"].shape[-1] - 5
    noise = [0.3] * 3 + [0.01] * entries + [lens_noise, 0]
    return descent(scene, cam_params=(noise, [rate] * 3 + [rate * 1e-3] * entries + [rate * lens_noise / 10, 0]))


# At these rates PyTorch3D's loss falls steadily. At twice some of them it jumps about, and where it ends is chance.
DESCENTS = {
    "spheres": _spheres_descent(case(), 0.02),
    "spheres-soft": _spheres_descent(case(11, right=True, gamma=1.0), 0.25),
    "spheres-dense": _spheres_descent(case(count=300, solid=True, percent_allowed_difference=0.01), 0.02, 300),
    "spheres-ortho": _spheres_descent(case(ortho=True), 0.02),
    "spheres-batch": _spheres_descent(case(13, views=2), 0.01),
    "colours": descent(case(count=300, gamma=1e-4, solid=True, percent_allowed_difference=0.01), vert_col=(0.5, 0.2)),
    "opacities": descent(case(), opacity=(0.1, 0.05)),
    "camera": _camera_descent(case(), 0.2),
    "camera-6d": _camera_descent(case(11, right=True, gamma=1.0), 10.0),
    "camera-dense": _camera_descent(case(count=300, solid=True, percent_allowed_difference=0.01), 1.0),
    "camera-ortho": _camera_descent(case(ortho=True), 0.2),
    "camera-focal": _camera_descent(case(), 0.2, lens_noise=0.2),
}
