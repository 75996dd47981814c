"""Tiny random models from `transformers` train and generate with the CPU's results."""

import copy
from typing import Any, NamedTuple

import pytest
import torch
import transformers

from tests.support.twins import assert_same, converted

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {
    "vocab_size": 50,
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "embedding_size", "dim", "word_embed_proj_dim"], 16),
    **dict.fromkeys(["intermediate_size", "d_ff", "ffn_dim", "encoder_ffn_dim", "decoder_ffn_dim", "hidden_dim"], 24),
    **dict.fromkeys(["num_hidden_layers", "num_layers", "num_decoder_layers", "encoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "encoder_attention_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["head_dim", "d_kv", "moe_intermediate_size", "shared_expert_intermediate_size"], 8),
    **dict.fromkeys(["num_local_experts", "num_experts", "sliding_window", "patch_size"], 4),
    "num_key_value_heads": 1,
    "num_experts_per_tok": 2,
    "max_position_embeddings": 64,
    "image_size": 16,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "decoder_start_token_id": 1,
}
"""Each applies if the configuration has a number of that name."""


def _words(length=7):
    return torch.randint(3, 50, (2, length))


def text():
    ids, mask = _words(), torch.ones(2, 7, dtype=torch.int64)
    mask[0, :2] = 0
    return {"input_ids": ids * mask, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def images(size=16, **others):
    return lambda: {"pixel_values": torch.randn(4, 3, size, size), "labels": torch.tensor([0, 1, 1, 0])} | others


def pixels(size=32):
    return lambda: {"pixel_values": torch.randn(4, 3, size, size), "labels": torch.randint(2, (4, size, size))}


def video():
    return {"pixel_values": torch.randn(2, 4, 3, 16, 16), "labels": torch.tensor([0, 1])}


def captions():
    return {"pixel_values": torch.randn(2, 3, 16, 16), "input_ids": _words(), "return_loss": True}


def sound():
    return {"input_values": torch.randn(2, 400), "labels": _words(4)}


def spectra(*shape, name="input_features", labels=_words):
    return lambda: {name: torch.randn(2, *shape), "labels": labels()}


class Model(NamedTuple):
    head: str
    batch: Any = text
    settings: dict[str, Any] = {}  # noqa: RUF012


def causal(**settings):
    return Model("CausalLM", text, settings)


def masked(**settings):
    return Model("MaskedLM", text, settings)


def translating(**settings):
    return Model("Seq2SeqLM", text, settings)


def seeing(size=16, **settings):
    return Model("ImageClassification", images(size), settings)


def hearing(**settings):
    front = {"conv_dim": (8, 8), "conv_stride": (4, 3), "conv_kernel": (8, 4), "num_conv_pos_embeddings": 8}
    return Model(
        "CTC", sound, front | {"vocab_size": 50, "num_conv_pos_embedding_groups": 2, "mask_time_prob": 0} | settings
    )


STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
TOWER = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
TOWERS = {
    "text_config": TOWER | {"vocab_size": 50, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0},
    "vision_config": TOWER | {"image_size": 16, "patch_size": 4},
}
QUICK = {
    "gpt2": causal(),
    "llama": causal(),
    "t5": translating(decoder_start_token_id=1),
    "bert": masked(),
    "resnet": seeing(32, embedding_size=8, layer_type="basic", **STAGES),
}
MORE = {
    **dict.fromkeys(["mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "phi", "phi3", "olmo2"], causal()),
    **dict.fromkeys(["gpt_neox", "opt", "bloom", "falcon", "starcoder2", "gpt_bigcode", "mpt", "cohere"], causal()),
    **dict.fromkeys(["mixtral", "qwen3_moe", "mamba", "rwkv"], causal()),
    "gptj": causal(rotary_dim=4),
    **dict.fromkeys(["roberta", "distilbert", "albert", "electra", "deberta-v2", "mpnet", "modernbert"], masked()),
    "convbert": masked(),
    "longformer": masked(attention_window=4),
    "fnet": Model("MaskedLM", lambda: {"input_ids": _words(), "labels": _words()}),
    **dict.fromkeys(["bart", "mt5", "pegasus", "marian", "m2m_100"], translating()),
    **dict.fromkeys(["vit", "ijepa", "dinov2"], seeing()),
    "beit": seeing(use_relative_position_bias=True),
    "swin": seeing(32, image_size=32, embed_dim=8, depths=[2, 1], num_heads=[2, 2], window_size=4),
    "convnext": seeing(num_stages=2, **STAGES),
    "convnextv2": seeing(num_stages=2, **STAGES),
    "regnet": seeing(32, groups_width=4, **STAGES),
    "bit": seeing(32, num_groups=2, embedding_size=8, hidden_sizes=[32, 32], depths=[1, 1]),
    "poolformer": seeing(32, num_encoder_blocks=2, **STAGES),
    # In float32 the CPU's own third loss is 2% off that in float64.
    "mobilenet_v2": seeing(64, depth_multiplier=0.25, finegrained_output=False, dtype="float64"),
    "segformer": Model(
        "SemanticSegmentation",
        pixels(),
        STAGES | {"num_encoder_blocks": 2, "decoder_hidden_size": 8, "sr_ratios": [2, 1]},
    ),
    "upernet": Model(
        "SemanticSegmentation",
        pixels(),
        {
            "backbone_config": {"model_type": "convnext", "num_stages": 2, "out_indices": [1, 2], **STAGES},
            "use_auxiliary_head": False,
        },
    ),
    "videomae": Model("VideoClassification", video, {"num_frames": 4}),
    "clip": Model("", captions, TOWERS),
    "siglip": Model("", captions, TOWERS),
    **dict.fromkeys(["wav2vec2", "hubert", "wavlm", "wav2vec2-conformer"], hearing()),
    "whisper": Model(
        "SpeechSeq2Seq",
        spectra(8, 20),
        {"num_mel_bins": 8, "max_source_positions": 10, "begin_suppress_tokens": None},
    ),
    "speech_to_text": Model("SpeechSeq2Seq", spectra(20, 8), {"input_feat_per_channel": 8, "conv_channels": 8}),
    "audio-spectrogram-transformer": Model(
        "AudioClassification",
        spectra(24, 16, name="input_values", labels=lambda: torch.tensor([0, 1])),
        {"max_length": 24, "num_mel_bins": 16},
    ),
}
MODELS = QUICK | MORE


def each(kinds):
    return pytest.mark.parametrize("kind", [pytest.param(k, marks=[pytest.mark.slow] * (k in MORE)) for k in kinds])


def built(kind):
    """Without dropout, since the device draws other numbers than the CPU."""
    head, batch, settings = MODELS[kind]
    usual = transformers.AutoConfig.for_model(kind)
    known = {**usual.to_dict(), **{name: usual.to_dict().get(own) for name, own in usual.attribute_map.items()}}
    sizes = {usual.attribute_map.get(name, name): n for name, n in SIZES.items() if type(known.get(name)) is int}
    rates = {name: 0.0 for name, rate in usual.to_dict().items() if "drop" in name and type(rate) is float}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **sizes | rates | copy.deepcopy(settings))
    model = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel").from_config(config)
    return model, converted(batch(), model.dtype)


def on(place, batch):
    return {name: x.to(place) if isinstance(x, torch.Tensor) else x for name, x in batch.items()}


def train(model, batch, steps=3):
    """The losses, the first gradients and the last state. A large `eps` keeps Adam from blowing up rounding errors."""
    optimizer, losses, gradients = torch.optim.AdamW(model.parameters(), 1e-3, eps=1e-3), [], {}
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append(model.train()(**batch).loss)
        losses[-1].backward()
        gradients = gradients or {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return losses, gradients, model.state_dict()


@each(MODELS)
def test_training(kind, place):
    model, batch = built(kind)
    losses, gradients, state = train(copy.deepcopy(model).to(place), on(place, batch))
    expected_losses, expected_gradients, expected_state = train(model, batch)
    largest = max(g.abs().max().item() for g in expected_gradients.values())
    assert_same(losses, expected_losses, rtol=1e-4, atol=1e-6)
    assert_same(gradients, expected_gradients, rtol=1e-3, atol=1e-5 * largest)
    assert_same(state, expected_state, rtol=1e-4, atol=1e-5)


@each(kind for kind, model in MODELS.items() if model.head in ("CausalLM", "Seq2SeqLM", "SpeechSeq2Seq"))
def test_generation(kind, place):
    model, batch = built(kind)
    del batch["labels"]
    settings = {"max_new_tokens": 5, "min_new_tokens": 5, "return_dict_in_generate": True, "output_logits": True}
    for beams in [1] if kind == "rwkv" else [1, 2]:
        found = copy.deepcopy(model).eval().to(place).generate(**on(place, batch), num_beams=beams, **settings)
        expected = model.eval().generate(**batch, num_beams=beams, **settings)
        assert_same(
            [found["sequences"], found["logits"]], [expected["sequences"], expected["logits"]], rtol=1e-4, atol=1e-5
        )
