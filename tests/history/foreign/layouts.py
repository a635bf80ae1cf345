"""One small history, and the many ways in which people save one."""

import json

import h5py
import numpy as np
import torch
from safetensors.torch import save_file

from tests.helpers import randn

STEPS = [0, 20, 100, 1000]
STATES = {
    step: {
        "embed.weight": randn(7, 16) + 0.1 * n * randn(7, 16, seed=1),
        "out.bias": randn(3, seed=n),
    }
    for n, step in enumerate(STEPS)
}


def save(path, contents, **keywords):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".safetensors":
        save_file(contents, path, **keywords)
    elif path.suffix == ".npz":
        np.savez(path, **{name: np.asarray(value) for name, value in contents.items()})
    else:
        torch.save(contents, path, **keywords)
    return path


def series(folder, pattern="{}.pt", wrap=lambda step, state: state, steps=STEPS, **keywords):
    for step in steps:
        save(folder / pattern.format(step, STEPS.index(step)), wrap(step, STATES[step]), **keywords)
    return folder


def moments(state):
    return {
        "state": {i: {"exp_avg": v * 0 + 9} for i, v in enumerate(state.values())},
        "param_groups": [],
    }


def sharded(folder):
    for step, state in STATES.items():
        files = {name: f"model-0000{n}-of-00002.safetensors" for n, name in enumerate(state, 1)}
        for name, file in files.items():
            save(folder / f"checkpoint-{step}" / file, {name: state[name]})
        (folder / f"checkpoint-{step}/model.safetensors.index.json").write_text(
            json.dumps({"weight_map": files})
        )
    return folder


def hdf5_groups(folder, pattern="step_{}"):
    with h5py.File(folder / "history.h5", "w") as file:
        for step, state in STATES.items():
            for name, tensor in state.items():
                file[f"{pattern.format(step)}/{name}"] = tensor.numpy()
    return folder / "history.h5"


def nested(key):
    return lambda folder: series(
        folder, wrap=lambda step, state: {"optimizer": moments(state), key: state}
    )


def named(pattern):
    return lambda folder: series(folder, pattern)


def one_file(contents):
    return lambda folder: save(folder / "run.pt", contents)


def prefixed(step, state):
    prefix = ["", "module.", "_orig_mod.", "module._orig_mod."][STEPS.index(step)]
    return {prefix + name: value for name, value in state.items()}


LAYOUTS = {
    **{
        pattern: named(pattern)
        for pattern in [
            "{}.pth",
            "epoch_{}.pt",
            "step_{:05}.pt",
            "epoch_{:05}.safetensors",
            "checkpoint-{}/model.safetensors",
            "checkpoint-{}/pytorch_model.bin",
            "checkpoints/weights-{}.npz",
            "model_{}.pth.tar",
            "p97_frac0.30_wd1_seed0_step{}.pt",
            "p97_frac0.30_wd1_seed0_{}.pt",
            "20240131_120000_{}.pt",
            "2024-01-31_12-0{1}-00_step{0}.pt",
            "iter{0}_loss0.{1}5.pt",
            "{}_steps.pt",
        ]
    },
    "lightning": lambda folder: series(
        folder,
        "epoch={1}-step={0}.ckpt",
        lambda step, state: {
            "global_step": step,
            "state_dict": state,
            "optimizer_states": [moments(state)],
        },
    ),
    "sharded": sharded,
    "tuples": lambda folder: series(folder, wrap=lambda step, state: (state, moments(state), step)),
    "legacy pickles": lambda folder: series(folder, _use_new_zipfile_serialization=False),
    **{
        f"under {key}": nested(key) for key in ("model", "state_dict", "model_state_dict", "my_net")
    },
    "prefixes in some files": lambda folder: series(folder, wrap=prefixed),
    "steps among flat weights": lambda folder: series(
        folder, "save{1}.npz", lambda s, state: {**state, "step": s}
    ),
    "times in names, steps inside": lambda folder: series(
        folder, "170000000{1}.pt", lambda step, state: {"model": state, "step": step}
    ),
    "list with epochs": one_file(
        {"checkpoints": list(STATES.values()), "checkpoint_epochs": STEPS, "model": STATES[1000]}
    ),
    "list of records": one_file(
        [{"epoch": step, "model": state} for step, state in STATES.items()]
    ),
    "list of pairs": one_file(list(STATES.items())),
    "dict by step": one_file(STATES),
    "hdf5 groups": hdf5_groups,
    "hdf5 numbered groups": lambda folder: hdf5_groups(folder, "checkpoints/{}"),
}
