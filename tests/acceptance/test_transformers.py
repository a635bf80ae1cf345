"""Real language models, and transformers that take a minute to train."""

import time

import numpy as np
import pytest
import torch

import interp
from interp import probes
from interp.tasks.repeats import repeated_tokens
from tests.helpers import found

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def test_distilgpt2_by_both_routes_and_a_random_copy(cli, tmp_path):
    from transformer_lens import TransformerBridge
    from transformers import AutoModelForCausalLM

    name = "distilbert/distilgpt2"
    model = AutoModelForCausalLM.from_pretrained(name)
    model.save_pretrained(tmp_path / "lm/checkpoint-1")
    assert cli("analyze", tmp_path / "lm", "--pass", "induction").code == 0
    scores = interp.open_results("reports/lm")["induction"]
    heads = {(3, 10): 0.94, (3, 2): 0.86, (4, 6): 0.66, (4, 9): 0.65}
    measured = [scores["induction"][0][head].item() for head in heads] + [
        scores["previous_token"][0, 2, 11].item()
    ]
    assert measured == pytest.approx([*heads.values(), 0.91], abs=0.05)

    tokens = repeated_tokens(model.config.vocab_size, model.config.bos_token_id)
    with torch.no_grad():
        _, cache = TransformerBridge.boot_transformers(name, device="cpu").run_with_cache(
            tokens, names_filter=lambda key: "hook_pattern" in key
        )
    gap = np.abs(
        probes.induction_score(cache, tokens).score.numpy() - scores["induction"][0].values
    ).max()
    assert gap < 1e-4

    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(model.config).save_pretrained(tmp_path / "random")
    (nothing,) = found(interp.analyze(tmp_path / "random", passes=["induction"]), "no_induction")
    print("heads", np.round(measured, 3), "routes differ by", gap, "random copy", nothing.values)


def test_a_users_transformer_lens_loop(tmp_path):
    from transformer_lens import TransformerBridge, TransformerBridgeConfig

    holds = 0
    for seed in range(3):
        torch.manual_seed(seed)
        sizes = {
            "n_layers": 2,
            "n_heads": 1,
            "d_model": 64,
            "d_head": 64,
            "n_ctx": 25,
            "d_vocab": 32,
        }
        config = TransformerBridgeConfig(
            **sizes,
            attn_only=True,
            normalization_type="LN",
            positional_embedding_type="shortformer",
            seed=seed,
        )
        model = TransformerBridge.boot_native(config, device="cpu")
        optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
        with interp.Recorder(tmp_path / str(seed), schedule=20) as recorder:
            for step in range(1001):
                rows = torch.rand(64, 31).argsort(1) + 1
                tokens = torch.nn.functional.pad(
                    rows.gather(1, torch.arange(24) % torch.randint(4, 15, (64, 1))), (1, 0)
                )
                loss = torch.nn.functional.cross_entropy(model(tokens)[:, :-1].mT, tokens[:, 1:])
                recorder.record(step, model, {"train_loss": loss})
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        results = interp.analyze(tmp_path / str(seed))
        texts = [
            finding
            for kind in ("loss", "induction", "ablation")
            for finding in found(results, kind)
        ]
        print(seed, *(finding.text for finding in texts))
        if len(texts) == 3:
            loss, head, ablation = (finding.values for finding in texts)
            drop = max(loss["drops"], key=lambda drop: drop["before"] - drop["after"])
            start = results["circuits/late_loss"][0].item()
            undone = (ablation["without"] - ablation["whole"]) / (start - ablation["whole"])
            holds += drop["onset"] <= head["midpoint"] <= drop["end"] and undone > 0.8
    assert holds >= 2


def test_grokking_on_4_of_5_seeds(tmp_path):
    holds = 0
    for seed in range(5):
        started = time.monotonic()
        history = interp.train(
            "grokking", out=tmp_path / str(seed), overrides={"seed": seed}, device="cpu"
        )
        seconds = time.monotonic() - started
        fit, general = (
            int(curve["step"][np.argmax(curve.values > 0.99)]) if curve.max() > 0.99 else np.inf
            for curve in (history.metrics["train_accuracy"], history.metrics["test_accuracy"])
        )
        best = float(history.metrics["test_accuracy"].max())
        node = interp.analyze(history, passes=["progress"], steps="even:2")["progress"]
        restricted, excluded, control = (
            node[f"{name}_loss"][-1].item() for name in ("restricted", "excluded", "control")
        )
        print(
            f"seed {seed}: {seconds:.0f} s, fits at {fit}, generalises at {general},",
            f"best {best:.3f}, {int(node['key'].sum())} key,",
            restricted,
            excluded,
            control,
        )
        holds += 3 * fit < general < np.inf and restricted < 0.1 and excluded > 2 and control < 0.1
    assert holds >= 4
